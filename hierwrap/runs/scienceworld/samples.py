"""Multi²'s two datasets: what the planner and the executor were shown, and what they said."""

from collections.abc import Iterator
from typing import Any

from hierwrap.envs.scienceworld import executor_prompt, planner_prompt
from hierwrap.envs.scienceworld.deeds import read_subgoal
from hierwrap.envs.scienceworld.reward import holds
from hierwrap.runs.scienceworld.episodes import Episode

_SPOILED = ("noisy", "failing")


def is_demonstration(episode: Episode) -> bool:
    return episode.kind not in _SPOILED and episode.score == 100


def planner_samples(episode: Episode) -> Iterator[dict[str, Any]]:
    """Yield a sample for each subgoal of a demonstration. ``plan`` lists it and all later ones."""
    if not is_demonstration(episode):
        return
    steps, memories = episode.steps, episode.memories()
    starts = [index for index in range(len(steps)) if index == 0 or steps[index - 1].done]
    plan = [steps[index].subgoal for index in starts]
    for order, index in enumerate(starts):
        yield {
            **_origin(episode, index),
            "prompt": planner_prompt(memories[index]),
            "reply": plan[order],
            "plan": plan[order:],
        }


def executor_samples(episode: Episode) -> Iterator[dict[str, Any]]:
    """Yield a transition for each step. ``terminal`` says that its subgoal or the task ended."""
    memories, score = episode.memories(), 0
    for index, step in enumerate(episode.steps):
        before, after = memories[index : index + 2]
        checkable = read_subgoal(step.subgoal) is not None
        reached = step.done and step.score >= 0 and (not checkable or holds(step.subgoal, after))
        yield {
            **_origin(episode, index),
            "subgoal": step.subgoal,
            "prompt": executor_prompt(before, step.subgoal),
            "reply": f"{step.action} [done]" if step.done else step.action,
            "next_prompt": executor_prompt(after, step.subgoal),
            "env_reward": (step.score - score) / 100,
            "subgoal_reached": reached,
            "terminal": step.done or step.score < 0 or step.score == 100,
            "expert": step.expert,
        }
        score = step.score


def _origin(episode: Episode, step: int) -> dict[str, Any]:
    return {
        "task": episode.task,
        "variation": episode.variation,
        "kind": episode.kind,
        "step": step,
    }
