"""Evaluates the text agent that a config describes, on dev episodes or under its protocol.

A text benchmark has named *tasks*. Each task has numbered *variations*, which are split into train,
dev and test. Reflexion is a baseline that plays every episode in several *trials*, and learns
written advice from its failures in between.
"""

import tempfile
import warnings
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from hierwrap.core.metrics import metric_entries
from hierwrap.policies.baselines.reflexion import Reflexion
from hierwrap.policies.llm.caching import clear_replies_in_memory
from hierwrap.policies.multi2.actor import View
from hierwrap.policies.multi2.settings import Multi2Settings
from hierwrap.runs.config import Config
from hierwrap.runs.folder import EPISODES
from hierwrap.runs.migrations import began_in_float32
from hierwrap.runs.progress import Progress
from hierwrap.runs.result import Result
from hierwrap.runs.text.agents import (
    TextMethod,
    env_arguments,
    evaluated_tasks,
    make_player,
    text_task,
    uses_of_valid_actions,
)
from hierwrap.runs.text.episode_files import read_episodes
from hierwrap.runs.text.evaluation import run_protocol, stored_terms
from hierwrap.runs.workers import Workers


def evaluate_on_dev(
    config: Config, method: TextMethod, run: Path, progress: Callable[[int, int], None]
) -> dict[str, Any] | None:
    """Return a point of the learning curve, or ``None`` if the tasks have no dev variations.

    Args:
        method: Names the run's adapters that play, which may be an earlier stage's.
    """
    protocol = config.executor_settings.protocol
    arguments = {**env_arguments(config, run, method), "split": "dev"}
    with closing(text_task(config)) as task:
        if not any(task.variations(name, "dev") for name in evaluated_tasks(config, task)):
            return None

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the final evaluation gives those that still hold
        result = run_protocol(
            make_player(config, run, method),
            protocol,
            episodes=config.dev_episode_count,
            worlds=config.worlds,
            seed=config.seed,
            progress=progress,
            env_id=config.env_id,
            **arguments,
        )
    clear_replies_in_memory()  # or the test episodes would seem to cost fewer calls and tokens
    return {
        "success_rate": result.success_rate,
        "mean_return": result.mean_return,
        "score": result.score,
        **metric_entries(result.details.get("metrics", {}), score=None),
        "fallback_rate": result.fallback_rate,
        "planner": config.planner or method.planner or "none",
    }


def evaluate_on_test(
    config: Config, run: Path | None, out: Path | None, progress: Progress, workers: Workers
) -> Result:
    """Play the config's protocol and return the result. Without a run, shipped adapters play.

    Args:
        out: A folder for the episodes. Those that it holds already are not played again.
    """
    settings: Multi2Settings = config.executor_settings
    # A resumed evaluation must keep the dtype that it began with.
    if out is not None and settings.dtype == "auto" and began_in_float32(stored_terms(out)):
        config = config.with_keys({"dtype": "float32"})
    player = make_player(config, run)
    play = partial(
        run_protocol,
        player,
        settings.protocol,
        episodes=config.episodes,
        worlds=config.worlds,
        seed=config.seed,
        workers=workers,
        env_id=config.env_id,
        **env_arguments(config, run),
    )
    if isinstance(player.agent, Reflexion):
        with tempfile.TemporaryDirectory() as scratch:
            # The last trial is the evaluation itself, which follows this loop.
            for trial in range(1, settings.trials):
                folder = Path(out or scratch, f"trial-{trial}")
                play(out=folder, progress=partial(progress, f"trial {trial}"))
                _reflect_on_failures(player.agent, folder)
    result = play(out=out, progress=partial(progress, "evaluation"))
    return result.with_details(
        executor=player.fingerprint, valid_actions=uses_of_valid_actions(config)
    )


def _reflect_on_failures(agent: Reflexion, trial: Path) -> None:
    """Let Reflexion write itself advice for each episode of a trial that it did not solve."""
    for episode in read_episodes(trial / EPISODES):
        if episode.score < 100:
            last_view = View(
                task=episode.description,
                history=[(step.action, step.observation) for step in episode.steps],
                episode=(episode.task, episode.variation),  # the key under which advice is kept
                opening=episode.start.observation,
            )
            agent.reflect(last_view, max(episode.score, 0))
