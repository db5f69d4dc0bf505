"""Multi²'s two datasets: the prompts of the planner and the executor, and their replies."""

from collections.abc import Iterator
from typing import Any

from hierwrap.core.episodes import DONE, Episode
from hierwrap.core.text_task import TextTask


def planner_samples(task: TextTask, episode: Episode) -> Iterator[dict[str, Any]]:
    """Yield a sample for each subgoal of a demonstration. ``plan`` lists it and all later ones."""
    if not episode.is_demonstration:
        return
    steps, memories = episode.steps, task.prompts.memories(episode)
    starts = [index for index in range(len(steps)) if index == 0 or steps[index - 1].done]
    plan = [steps[index].subgoal for index in starts]
    for order, index in enumerate(starts):
        yield {
            **_origin(episode, index),
            "prompt": task.prompts.planner(memories[index], plan[:order]),
            "reply": plan[order],
            "plan": plan[order:],
        }


def executor_samples(task: TextTask, episode: Episode) -> Iterator[dict[str, Any]]:
    """Yield a transition for each step. ``terminal`` says that its subgoal or the task ended."""
    memories, reached = task.prompts.memories(episode), task.reached(episode)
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
            "terminal": step.done or (index + 1 == len(episode.steps) and task.is_over(episode)),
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
