"""Scores an executor that is a network on test seeds, and keeps the episodes and their pictures."""

import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

from hierwrap.core.decisions import Decision
from hierwrap.runs.config import PLANNER, Config
from hierwrap.runs.executors import make_env, read_executor
from hierwrap.runs.folder import EPISODES
from hierwrap.runs.planners.diagnostics import summarise_decisions
from hierwrap.runs.planners.provenance import planner_steps
from hierwrap.runs.recordings import GifRecorder, HasTracker, Transcripts, playing_first
from hierwrap.runs.records import write_records
from hierwrap.runs.result import Result
from hierwrap.runs.rollout import Episode, play, summarise
from hierwrap.runs.seeds import episode_seed
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

_DEFAULT_EPISODES = 32


def episode_count(config: Config) -> int:
    return config.episodes or _DEFAULT_EPISODES


def evaluation_env(config: Config) -> BatchedSubgoalWrapper:
    return make_env(config, min(config.worlds, episode_count(config)))


def evaluate_run(config: Config, run: Path, out: Path | None) -> Result:
    decisions: list[Decision] = []
    with closing(evaluation_env(config)) as env, env.hierarchy.listen(decisions.append):
        executor, notes = read_executor(config, run, env)
        seed, count = episode_seed("test", config.seed), episode_count(config)
        if out is None:
            episodes = play(env, executor, seed, count)
        else:
            episodes = _play_and_keep(env, executor, seed, count, out, config.pictures)
        if not env.reports_success:
            warnings.warn("No info held 'is_success', so the success rate is 0.", stacklevel=2)
        report = env.hierarchy.report()
    details: dict[str, Any] = {"choices": summarise_decisions(decisions)} if decisions else {}
    details |= {"agents": len(env.agents), "inputs": getattr(env.env, "fingerprint", None)}
    # A planner that was tuned in this run has its steps in env_steps.
    is_own = config.planner.startswith(config.tuned_spec(run / PLANNER))
    earlier = notes.get("planner_steps") if is_own else planner_steps(env.hierarchy.planner)
    return Result(
        **summarise(episodes),
        episodes=count,
        planner=report,
        env_steps=notes["env_steps"],
        details=details | {"planner_steps": earlier},
    )


def _play_and_keep(
    env: BatchedSubgoalWrapper, executor: Any, seed: int, count: int, out: Path, pictures: bool
) -> list[Episode]:
    transcripts, gif = Transcripts(env), GifRecorder(env)
    tracker = env.env.tracker(env) if pictures and isinstance(env.env, HasTracker) else None
    watchers: list[Any] = [transcripts, gif] if pictures else [transcripts]
    if tracker is not None:
        watchers.append(lambda step: tracker.on_step(playing_first(step)))
    episodes = play(env, executor, seed, count, watchers)
    for episode, steps in zip(episodes, transcripts.steps, strict=False):
        episode["transcript"] = steps
    write_records(out / EPISODES, episodes)
    gif.save(out / "episodes.gif")
    if tracker is not None:
        tracker.save(out)
    return episodes
