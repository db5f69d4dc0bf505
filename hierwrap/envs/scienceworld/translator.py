"""Stands between a ScienceWorld agent's memory and a language model."""

from collections.abc import Callable

from hierwrap.core.errors import check_choice, quote
from hierwrap.core.llm_planner import name_of
from hierwrap.core.parts import Rejection
from hierwrap.core.replies import read_sentences
from hierwrap.core.scene import Situation
from hierwrap.core.subgoals import Ending, Plan
from hierwrap.envs.scienceworld.action_parser import read_subgoal
from hierwrap.envs.scienceworld.memory import Memory
from hierwrap.envs.scienceworld.options import subgoal_options
from hierwrap.envs.scienceworld.prompts import full_planner_prompt, planner_prompt

PromptWriter = Callable[[Memory, str], str]

PROMPTS: dict[str, PromptWriter] = {"short": planner_prompt, "full": full_planner_prompt}
_PROMPT_VERSION = 1


class ScienceWorldTranslator:
    """Asks for the next subgoal, and puts those of a known kind in their standard form.

    Args:
        prompt: ``"short"`` for small or fine-tuned models; ``"full"`` explains the game.
            Or a function of the memory and of the subgoal just given up, if any.
        constrain: Whether a model that can score options picks one that was formed by rule.
        queue: Whether a reply may hold several subgoals, split by lines or semicolons.
    """

    def __init__(
        self, prompt: str | PromptWriter = "full", *, constrain: bool = False, queue: bool = False
    ) -> None:
        if not callable(prompt):
            check_choice("prompt", prompt, PROMPTS)
        self._write = prompt if callable(prompt) else PROMPTS[prompt]
        self._constrain, self._queue = constrain, queue
        self.template = f"scienceworld {name_of(self._write)} {_PROMPT_VERSION} {constrain} {queue}"

    def prompt(self, situation: Situation) -> str:
        return self._write(situation.info["memory"], _given_up(situation))

    def choices(self, situation: Situation) -> list[str] | None:
        if not self._constrain:
            return None
        options = subgoal_options(situation.info["memory"])
        return [option for option in options if option != _given_up(situation)]

    def read(self, reply: str, situation: Situation) -> Plan:
        parts = (part.strip() for line in read_sentences(reply) for part in line.split(";"))
        subgoals = [str(read_subgoal(part) or part) for part in parts if part]
        if not subgoals:
            raise Rejection("It was empty.")
        if not self._queue and len(set(subgoals)) > 1:
            raise Rejection("It had several subgoals, where one was asked for.")
        if subgoals[0] == f"go to {situation.info['memory'].room.name}":
            raise Rejection(f"{quote(subgoals[0])} leads to the room that the agent is in.")
        return subgoals if self._queue else subgoals[0]


def _given_up(situation: Situation) -> str:
    if situation.history and situation.history[-1].ending in (Ending.EXPIRED, Ending.STUCK):
        return str(situation.previous)
    return ""
