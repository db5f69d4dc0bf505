"""Multi²'s two datasets: the prompts of the planner and the executor, and their replies."""

from collections.abc import Iterator
from typing import Any

from hierwrap.core.episodes import DONE, Episode
from hierwrap.envs.text.task import TextTask

# Listing the rest of a long plan in each of its samples would grow with the square of its length.
_LONGEST_REPEATED_PLAN = 100


def planner_samples(task: TextTask, episode: Episode) -> Iterator[dict[str, Any]]:
    """Yield a sample for each subgoal of a demonstration.

    ``plan`` lists the subgoal and all later ones. Where those are very many, only the episode's
    first sample has them, and the others have ``None``.
    """
    if not episode.is_demonstration:
        return
    steps = episode.steps
    memories = task.prompts.memories(episode)
    starts = [index for index in range(len(steps)) if index == 0 or steps[index - 1].done]
    plan = [steps[index].subgoal for index in starts]
    earlier: list[str] = []
    for order, index in enumerate(starts):
        lists_plan = order == 0 or len(plan) - order <= _LONGEST_REPEATED_PLAN
        yield {
            **_origin(episode, index),
            "prompt": task.prompts.planner(memories[index], earlier),
            "reply": plan[order],
            "plan": plan[order:] if lists_plan else None,
        }
        earlier.append(plan[order])


def executor_samples(task: TextTask, episode: Episode) -> Iterator[dict[str, Any]]:
    """Yield a transition for each step. ``terminal`` says that its subgoal or the task ended."""
    memories, reached = task.prompts.memories(episode), task.training.reached(episode)
    score = age = 0
    for index, step in enumerate(episode.steps):
        yield {
            **_origin(episode, index),
            "subgoal": step.subgoal,
            "prompt": task.prompts.executor(memories[index], step.subgoal, age),
            "reply": step.action + DONE * step.done,
            "next_prompt": task.prompts.executor(memories[index + 1], step.subgoal, age + 1),
            "env_reward": (step.score - score) / 100,
            "subgoal_reached": reached[index],
            "terminal": step.done
            or (index + 1 == len(episode.steps) and task.training.is_terminal(episode)),
            "expert": step.expert,
        }
        score, age = step.score, 0 if step.done else age + 1


def _origin(episode: Episode, step: int) -> dict[str, Any]:
    return {
        "task": episode.task,
        "variation": episode.variation,
        "kind": episode.kind,
        "step": step,
    }
