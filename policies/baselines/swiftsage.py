"""SwiftSage (Lin et al., 2023): a fast cloned policy, and a slow prompted one for trouble."""

from collections.abc import Sequence

from hierwrap.policies.executors.text.actor import CUT_OFF, Agent, SourcedAction, View


class SwiftSage:
    """Swift acts, unless it would loop, or ``patience`` more steps have passed without a point.

    >>> def saying(action):
    ...     return lambda views: [(action, "llm")] * len(views)
    >>> agent = SwiftSage(swift=saying("wait"), sage=saying("look around"), patience=5)
    >>> agent([View(idle=4), View(idle=5), View(repeated={"wait"})])
    [('wait', 'swift'), ('look around', 'sage'), ('look around', 'sage')]
    """

    def __init__(self, swift: Agent, sage: Agent, patience: int = 5) -> None:
        self._swift, self._sage, self._patience = swift, sage, patience

    def __call__(self, views: Sequence[View]) -> list[SourcedAction]:
        decisions = [_credit(decision, "swift") for decision in self._swift(views)]
        hard = [i for i, view in enumerate(views) if self._in_trouble(view, decisions[i][0])]
        for index, decision in zip(hard, self._sage([views[i] for i in hard]), strict=True):
            decisions[index] = _credit(decision, "sage")
        return decisions

    def _in_trouble(self, view: View, action: str) -> bool:
        return action in view.repeated or (view.idle > 0 and view.idle % self._patience == 0)


def _credit(decision: SourcedAction, half: str) -> SourcedAction:
    """Name a half as an action's source, and keep the note that the action was cut off."""
    action, source = decision
    if source.endswith(CUT_OFF):
        return action, half + CUT_OFF
    return action, half
