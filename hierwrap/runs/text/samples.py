"""The rows of Multi²'s two datasets, ``planner.jsonl`` and ``executor.jsonl``, for one episode.

A *demonstration* is an episode that solved its task without any injected mistake. A *memory* is the
record of all that the agent has observed before a step, from which the prompts are written.
A step's ``done`` says that it is the last step of its subgoal, and not that the episode ended.
"""

from collections.abc import Iterator, Sequence
from typing import TypedDict

from hierwrap.core.abilities import implements
from hierwrap.core.episodes import DONE, Episode, Step
from hierwrap.envs.text.task import HasReplyFormat, TextTask

# Listing the rest of a long plan in each of its samples would grow with the square of its length.
_LONGEST_REPEATED_PLAN = 100


class Origin(TypedDict):
    """The episode that a sample comes from, and the index of its step.

    Attributes:
        kind: Who played the episode, such as ``"expert"``, ``"noisy"`` or ``"imported"``.
    """

    task: str
    variation: int
    kind: str
    step: int


class PlannerSample(Origin):
    """One decision of the planner.

    Attributes:
        reply: The subgoal. Under the view ``raw-stack``, it is what the planner adds to the stack.
        plan: The subgoal and all later ones. Where those are very many, only the episode's first
            sample lists them, and the others have ``None``.
    """

    prompt: str
    reply: str
    plan: list[str] | None


class ExecutorSample(Origin):
    """One transition of the executor.

    Attributes:
        reply: The action, followed by ``[done]`` if it is the subgoal's last.
        env_reward: The change in score, over 100.
        subgoal_reached: Whether the step achieved its subgoal, as the benchmark judges. By default,
            a subgoal's last step counts if an expert took it in a solved episode.
        terminal: Whether the subgoal or the task ended.
        expert: False for a random action.
    """

    subgoal: str
    prompt: str
    reply: str
    next_prompt: str
    env_reward: float
    subgoal_reached: bool
    terminal: bool
    expert: bool


def planner_samples(task: TextTask, episode: Episode) -> Iterator[PlannerSample]:
    """Yield a sample for each subgoal of an episode."""
    steps = episode.steps
    memories = task.prompts.memories(episode)
    # The index of each subgoal's first step.
    starts = [index for index in range(len(steps)) if _starts_subgoal(steps, index)]
    subgoals = [steps[index].subgoal for index in starts]
    for order, index in enumerate(starts):
        lists_plan = order == 0 or len(subgoals) - order <= _LONGEST_REPEATED_PLAN
        earlier = subgoals[:order]
        reply = subgoals[order]
        if implements(task.prompts, HasReplyFormat):
            reply = task.prompts.reply_for(reply, earlier)
        yield {
            **_origin(episode, index),
            "prompt": task.prompts.planner(memories[index], earlier),
            "reply": reply,
            "plan": subgoals[order:] if lists_plan else None,
        }


def executor_samples(task: TextTask, episode: Episode) -> Iterator[ExecutorSample]:
    """Yield a sample for each step of an episode."""
    memories = task.prompts.memories(episode)
    reached = task.training.reached(episode)
    previous_score = 0
    subgoal_age = 0
    for index, step in enumerate(episode.steps):
        is_last = index == len(episode.steps) - 1
        ends_task = is_last and task.training.is_terminal(episode)
        yield {
            **_origin(episode, index),
            "subgoal": step.subgoal,
            "prompt": task.prompts.executor(memories[index], step.subgoal, subgoal_age),
            "reply": step.action + DONE if step.done else step.action,
            "next_prompt": task.prompts.executor(
                memories[index + 1], step.subgoal, subgoal_age + 1
            ),
            "env_reward": (step.score - previous_score) / 100,
            "subgoal_reached": reached[index],
            "terminal": step.done or ends_task,
            "expert": step.expert,
        }
        previous_score = step.score
        subgoal_age = 0 if step.done else subgoal_age + 1


def _starts_subgoal(steps: Sequence[Step], index: int) -> bool:
    if index == 0:
        return True
    before = steps[index - 1]
    return before.done or before.subgoal != steps[index].subgoal


def _origin(episode: Episode, step: int) -> Origin:
    return Origin(task=episode.task, variation=episode.variation, kind=episode.kind, step=step)
