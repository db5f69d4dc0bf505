"""SwiftSage (Lin et al., 2023): a fast cloned policy, and a slow prompted one for trouble.

A *view* is what the agent knows in one world when it acts. Its ``idle`` counts the steps since the
score last rose, and its ``repeated`` holds the recent actions that kept giving one observation.
Each action is returned with its *source*, which says who chose it.
"""

from collections.abc import Sequence

from hierwrap.policies.multi2.actor import CUT_OFF, Agent, SourcedAction, View


class SwiftSage:
    """Swift chooses each action, and Sage replaces it if the episode is stuck.

    Args:
        swift: The fast agent, which is fine-tuned on demonstrations.
        sage: The slow agent, which is prompted.
        patience: Sage acts once in every ``patience`` steps in which the score does not rise. It
            also acts whenever Swift would repeat an action that changed nothing.

    >>> def saying(action):
    ...     return lambda views: [(action, "llm")] * len(views)
    >>> agent = SwiftSage(swift=saying("wait"), sage=saying("go north"), patience=5)
    >>> agent([View(idle=4), View(idle=5), View(repeated={"wait"})])
    [('wait', 'swift'), ('go north', 'sage'), ('go north', 'sage')]
    """

    def __init__(self, swift: Agent, sage: Agent, patience: int = 5) -> None:
        self._swift = swift
        self._sage = sage
        self._patience = patience

    def __call__(self, views: Sequence[View]) -> list[SourcedAction]:
        chosen = [_with_source(choice, "swift") for choice in self._swift(views)]
        stuck = [
            index
            for index, (action, _) in enumerate(chosen)
            if self._is_stuck(views[index], action)
        ]
        replacements = self._sage([views[index] for index in stuck])
        for index, choice in zip(stuck, replacements, strict=True):
            chosen[index] = _with_source(choice, "sage")
        return chosen

    def _is_stuck(self, view: View, action: str) -> bool:
        is_out_of_patience = view.idle > 0 and view.idle % self._patience == 0
        return is_out_of_patience or action in view.repeated


def _with_source(choice: SourcedAction, source: str) -> SourcedAction:
    """Replace an action's source, but keep the note that the action was cut off."""
    action, old_source = choice
    if old_source.endswith(CUT_OFF):
        return action, source + CUT_OFF
    return action, source
