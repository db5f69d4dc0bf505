"""ReAct (Yao et al., 2023): a prompted model thinks, and then acts."""

from collections.abc import Sequence

from hierwrap.policies.executors.text.actor import Actor, Decision, Model, View

_EXAMPLE = (
    "Task: Fetch the spoon from the kitchen.\n"
    "Thought: The spoon is in the kitchen, and its door is closed.\n"
    "Action: open door to kitchen"
)
_REMEMBERED_STEPS = 2


class ReAct:
    """Asks for a thought, and then for the action that follows from it.

    The arguments are those of `Actor`. The prompt holds one worked example and the latest steps.

    >>> from hierwrap.policies.llm import LocalLLM
    >>> agent = ReAct(LocalLLM("google/flan-t5-small", max_tokens=16), constrain=True)
    >>> agent([View(task="Eat the apple.", options=["eat apple", "wait1"])])[0][0]
    'eat apple'
    """

    def __init__(self, llm: Model, *, constrain: bool = False, break_loops: bool = False) -> None:
        self._llm = llm
        self._actor = Actor(llm, constrain=constrain, break_loops=break_loops, declares=False)

    def __call__(self, views: Sequence[View]) -> list[Decision]:
        questions = [f"{self._context(view)}\nThought:" for view in views]
        thoughts = map(first_line, self._llm.batch(questions))
        prompts = [f"{q} {t}\nAction:" for q, t in zip(questions, thoughts, strict=True)]
        decisions = self._actor([v._replace(prompt=p) for v, p in zip(views, prompts, strict=True)])
        return [(first_line(action), source) for action, source in decisions]

    def _context(self, view: View) -> str:
        steps = tell(view.history[-_REMEMBERED_STEPS:])
        return "\n".join([_EXAMPLE, "", f"Task: {view.task}", *steps, view.scene])


def tell(history: Sequence[tuple[str, str]]) -> list[str]:
    """Return a line for each step, cut short."""
    return [f"Action: {a[:60]} Result: {' '.join(seen.split())[:60]}" for a, seen in history]


def first_line(reply: str) -> str:
    return reply.strip().partition("\n")[0]
