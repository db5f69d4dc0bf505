"""Scores an executor network on dev or test episodes, and keeps the test episodes' records.

The *notes* are the JSON values that training stores with an executor's weights. Among them are
``env_steps``, the steps that the run trained for, and ``chosen_on_dev``, which says whether the dev
episodes have already chosen between sampled actions and the likeliest ones.
"""

import dataclasses
from contextlib import closing
from pathlib import Path
from typing import Any

from hierwrap.core.episodes import Episode
from hierwrap.policies.executors.executor import NetworkExecutor
from hierwrap.policies.executors.learners.base import ExecutorLearner
from hierwrap.policies.training import seeded
from hierwrap.runs.choices import describe_choices
from hierwrap.runs.config import DEFAULT_EPISODES, PLANNER, Config
from hierwrap.runs.folder import EPISODES
from hierwrap.runs.identity import files_digest
from hierwrap.runs.numeric.executors import make_env, read_learner
from hierwrap.runs.numeric.recordings import Pictures, StepRecorder
from hierwrap.runs.planners.provenance import executor_steps, planner_steps
from hierwrap.runs.progress import Progress
from hierwrap.runs.records import write_records
from hierwrap.runs.result import Result, fallback_rate
from hierwrap.runs.rollout import BatchStep, Watcher, play, summarise
from hierwrap.runs.scores import tabulate_metrics, tabulate_one_task
from hierwrap.wrappers.batched import BatchedSubgoalWrapper


def dev_env_of(config: Config) -> BatchedSubgoalWrapper:
    """Return a batch for the dev episodes, with no more worlds than there are episodes."""
    return make_env(config, min(config.worlds, config.dev_episode_count))


def evaluate_on_dev(
    learner: ExecutorLearner,
    env: BatchedSubgoalWrapper,
    config: Config,
    try_both: bool,
    progress: Progress,
) -> dict[str, Any]:
    """Return an executor's figures on the dev episodes, and how it acted for them.

    Args:
        try_both: Whether to play once with the likeliest actions, and once with sampled ones.
            ``learner.deterministic`` is then set to whichever did better, by success rate, then by
            score and then by return. A tie goes to the likeliest actions.
    """
    seed = config.episode_seed("dev")
    # Every dev world gets what the first training world's wrappers, such as a normaliser, learnt.
    statistics = learner.env.learnt_states()[:1]
    ways = [True, False] if try_both else [learner.deterministic]
    count = config.dev_episode_count
    counter = _EpisodeCounter(progress, "dev episodes", count * len(ways))
    trials: list[dict[str, Any]] = []
    for deterministic in ways:
        learner.deterministic = deterministic
        env.restore_learnt_states(statistics, frozen=True)
        before = env.hierarchy.report()
        with seeded(seed):
            episodes = play(env, learner.executor(env), seed, count, [counter])
        after = env.hierarchy.report()
        counts = {key: after[key] - before[key] for key in ("fallbacks", "decisions")}
        trials.append(
            {
                **summarise(episodes, env.hierarchy.task_score),
                "deterministic": deterministic,
                "fallback_rate": fallback_rate(counts),
            }
        )
    best = max(trials, key=_rank)
    learner.deterministic = best["deterministic"]
    return best


def _rank(trial: dict[str, Any]) -> tuple[float, float, float]:
    """Return a key that is higher for the better of two plays of the dev episodes."""
    return trial["success_rate"] or 0, trial.get("score", 0), trial["mean_return"]


def evaluate_on_test(config: Config, run: Path, out: Path | None, progress: Progress) -> Result:
    """Return the figures of a run's executor on the test episodes.

    Args:
        out: A folder for the episodes and their pictures, if they are to be kept.
    """
    count = config.episodes or DEFAULT_EPISODES
    seed = config.episode_seed("test")
    with closing(make_env(config, min(config.worlds, count))) as env:
        learner, notes = read_learner(config, run, env)
        if config.deterministic == "auto" and not notes.get("chosen_on_dev"):
            _choose_how_to_act(learner, config, progress)
        executor = learner.executor(env)
        counter = _EpisodeCounter(progress, "evaluation", count)
        with seeded(seed):
            if out is None:
                episodes = play(env, executor, seed, count, [counter], keep_decisions=True)
            else:
                episodes = _play_and_keep(env, executor, seed, counter, out, config.pictures)
        report = env.hierarchy.report()

    # "planner_steps" and "executor_steps" count the environment steps that trained each level
    # before this run. If this run tuned the planner, those steps are in env_steps already, so the
    # count comes from the notes, which hold that of the planner that the run started from.
    if config.plans_with(run / PLANNER):
        earlier_planner_steps = notes.get("planner_steps")
    else:
        earlier_planner_steps = planner_steps(env.hierarchy.planner)
    details = {
        **describe_choices(episodes),
        **tabulate_one_task(config.env_id, episodes, env.hierarchy.task_score),
        **tabulate_metrics(episodes),
        "agents": len(env.agents),
        "inputs": files_digest(env),  # of the files that the worlds were built from, such as maps
        "deterministic": executor.deterministic,
        "fallback_rate": fallback_rate(report),
        "executor_steps": executor_steps(run, notes),
        "planner_steps": earlier_planner_steps,
    }
    figures = summarise(episodes, env.hierarchy.task_score)
    return Result(
        success_rate=figures["success_rate"],
        mean_return=figures["mean_return"],
        score=figures.get("score"),
        episodes=count,
        planner=report,
        env_steps=notes["env_steps"],
        details=details,
    )


class _EpisodeCounter:
    """A watcher that reports how many of the ``total`` episodes of a stage have ended."""

    def __init__(self, progress: Progress, stage: str, total: int) -> None:
        self.total = total
        self._progress = progress
        self._stage = stage
        self._done = 0

    def __call__(self, step: BatchStep) -> None:
        self._done += int(step.finished.sum())
        self._progress(self._stage, self._done, self.total)


def _choose_how_to_act(learner: ExecutorLearner, config: Config, progress: Progress) -> None:
    """Let the dev episodes choose between sampling and the likeliest actions."""
    if not learner.has_distribution:
        learner.deterministic = True
        return
    with closing(dev_env_of(config)) as dev_env:
        evaluate_on_dev(learner, dev_env, config, try_both=True, progress=progress)


def _play_and_keep(
    env: BatchedSubgoalWrapper,
    executor: NetworkExecutor,
    seed: int,
    counter: _EpisodeCounter,
    out: Path,
    with_pictures: bool,
) -> list[Episode]:
    """Play, store and return the episodes. Only each world's first episode keeps its steps."""
    recorder = StepRecorder(env.num_envs)
    pictures = Pictures(env) if with_pictures else None
    watchers: list[Watcher] = [counter, recorder]
    if pictures is not None:
        watchers.append(pictures)
    episodes = play(
        env, executor, seed, counter.total, watchers, keep_decisions=True, keep_exchanges=True
    )
    for index, steps in enumerate(recorder.steps):
        episodes[index] = dataclasses.replace(episodes[index], numeric_steps=tuple(steps))
    write_records(out / EPISODES, [episode.to_numeric_record() for episode in episodes])
    if pictures is not None:
        pictures.save(out)
    return episodes
