"""ReAct (Yao et al., 2023): a prompted model writes a thought, and then an action.

A *view* is what the agent knows in one world when it acts: the task, the actions and observations
so far, and the options. Each action is returned with its *source*, which says who chose it.
"""

import bisect
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from hierwrap.core.llm import ChatLLM, Conversation, TokenizingLLM
from hierwrap.policies.multi2.actor import Actor, SourcedAction, View, first_line

CONTEXT_CHARACTERS = 32_000
"""The default length of a conversation with a model that does not state its context."""

_INSTRUCTION = (
    "You play a text game. Give one line of thought when asked, and then one action. For example:\n"
)
_EXAMPLE = (
    "Task: Fetch the spoon from the kitchen.\n"
    "Thought: The spoon is in the kitchen, and its door is closed.\n"
    "Action: open door to kitchen\n"
)
# This share of a model's context is kept free for its reply.
_REPLY_SHARE = 0.2


class ReAct:
    """Asks for a thought, and then for the action that follows from it.

    The model reads the episode as a conversation, with whole observations and its earlier thoughts.
    The oldest steps are left out when the context is full.

    Args:
        constrain: Whether to replace an action that is not among the view's options.
        break_loops: Whether to replace an action that keeps giving the same observation.
        context_characters: The longest conversation for a model that does not say how long its
            context is, such as a served one.
        examples: Shows the model how to play, in place of the built-in example.

    >>> from hierwrap.policies.llm import LocalLLM
    >>> agent = ReAct(LocalLLM("google/flan-t5-small", max_tokens=16), constrain=True)
    >>> agent([View(task="Eat the apple.", options=["eat apple", "wait1"])])[0][0]
    'eat apple'
    """

    def __init__(
        self,
        llm: ChatLLM,
        *,
        constrain: bool = False,
        break_loops: bool = False,
        context_characters: int = CONTEXT_CHARACTERS,
        examples: str = "",
    ) -> None:
        self._llm = llm
        self._examples = examples.strip() + "\n" if examples else _EXAMPLE
        self._context_characters = context_characters
        # The actor asks for the action. With declares=False no action may end in "[done]", and with
        # tidies=True only the action's line of a reply is kept.
        self._actor = Actor(
            llm, constrain=constrain, break_loops=break_loops, declares=False, tidies=True
        )
        # The thought before each step of the running episode, by world and then by step.
        self._thoughts: dict[int, dict[int, str]] = defaultdict(dict)

    def __call__(self, views: Sequence[View]) -> list[SourcedAction]:
        for view in views:
            if not view.history:  # a new episode
                self._thoughts[view.world].clear()
        replies = self._llm.chat([self._conversation(view, "Thought:") for view in views])

        views_with_thoughts = []
        for view, reply in zip(views, replies, strict=True):
            thought = first_line(reply, "Thought:")
            self._thoughts[view.world][len(view.history)] = thought
            conversation = self._conversation(view, f"Thought: {thought}\nAction:")
            views_with_thoughts.append(view._replace(prompt=conversation))
        return self._actor(views_with_thoughts)

    def _notes(self, view: View) -> list[str]:
        """Return the lines that stand between the last observation and the question.

        Here that is the view's ``scene``, which describes the surroundings in plain words.
        """
        return [view.scene]

    def _conversation(self, view: View, question: str) -> Conversation:
        """Return the longest conversation that fits the model's context.

        The oldest steps go first. If the latest step alone is too long, its observation is cut.
        """
        observations = [view.opening] + [observation for _, observation in view.history]
        longest = max(len(observation) for observation in observations)
        write = partial(self._write, view, question)
        dropped = self._least_that_fits(
            len(view.history), lambda count: write(dropped=count, characters=longest)
        )
        cut = self._least_that_fits(
            longest, lambda count: write(dropped=dropped, characters=longest - count)
        )
        return write(dropped=dropped, characters=longest - cut)

    def _write(self, view: View, question: str, dropped: int, characters: int) -> Conversation:
        """Write an episode as turns of the user and the assistant.

        Args:
            dropped: How many of the oldest observations are left out, each with the action that
                led to it. The oldest is the opening observation, to which no action led.
            characters: The most characters of an observation.
        """
        texts = [f"{_INSTRUCTION}{self._examples}\nTask: {view.task}"]
        if dropped == 0 and view.opening:
            texts[0] += f"\nObservation: {view.opening[:characters]}"
        for step in range(max(dropped - 1, 0), len(view.history)):
            action, observation = view.history[step]
            thought = self._thoughts[view.world].get(step)
            texts.append(
                f"Thought: {thought}\nAction: {action}" if thought else f"Action: {action}"
            )
            texts.append(f"Observation: {observation[:characters]}" if observation else "")

        last_lines = [texts[-1], *self._notes(view), question]
        texts[-1] = "\n".join(line for line in last_lines if line)
        roles = ("user", "assistant")
        return [
            {"role": roles[turn % 2], "content": text.strip()} for turn, text in enumerate(texts)
        ]

    def _least_that_fits(self, most: int, write: Callable[[int], Conversation]) -> int:
        """Return the smallest number whose conversation fits the context, or ``most`` if none does.

        Args:
            write: Makes the conversation for a number. A larger number must give no longer one, as
                the search is binary.
        """
        return bisect.bisect_left(range(most), True, key=lambda number: self._fits(write(number)))

    def _fits(self, conversation: Conversation) -> bool:
        if isinstance(self._llm, TokenizingLLM):
            room = (1 - _REPLY_SHARE) * self._llm.context_length
            return self._llm.count_tokens(conversation) <= room
        return sum(len(turn["content"]) for turn in conversation) <= self._context_characters
