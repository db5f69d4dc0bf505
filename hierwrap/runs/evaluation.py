"""Scores an executor that is a network on test seeds, and keeps the episodes and their pictures."""

from contextlib import closing
from pathlib import Path
from typing import Any

from hierwrap.core.decisions import Decision
from hierwrap.runs.config import PLANNER, Config
from hierwrap.runs.executors import make_env, read_learner
from hierwrap.runs.folder import EPISODES
from hierwrap.runs.learners.base import ExecutorLearner
from hierwrap.runs.planners.diagnostics import summarise_decisions
from hierwrap.runs.planners.provenance import executor_steps, planner_steps
from hierwrap.runs.recordings import GifRecorder, HasTracker, Transcripts, playing_first
from hierwrap.runs.records import write_records
from hierwrap.runs.result import Result, fallback_rate
from hierwrap.runs.rollout import Episode, play, summarise
from hierwrap.runs.seeds import seeded
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

_DEFAULT_EPISODES = 32


def episode_count(config: Config) -> int:
    return config.episodes or _DEFAULT_EPISODES


def evaluation_env(config: Config) -> BatchedSubgoalWrapper:
    return make_env(config, min(config.worlds, episode_count(config)))


def evaluate_on_dev(
    learner: ExecutorLearner, env: BatchedSubgoalWrapper, config: Config, choose: bool
) -> dict[str, Any]:
    """Return an executor's figures on the dev episodes, and how it acted for them.

    Args:
        choose: Whether to try both its likeliest actions and sampling. The Learner is left with
            the better way: by success rate and then by return. A tie goes to the likeliest actions.
    """
    seed = config.episode_seed("dev")
    learnt = learner.env.learnt_states()[:1]
    trials: list[dict[str, Any]] = []
    for deterministic in (True, False) if choose else (learner.deterministic,):
        learner.deterministic = deterministic
        env.restore_learnt_states(learnt, frozen=True)
        before = env.hierarchy.report()
        with seeded(seed):
            figures = summarise(play(env, learner.executor(env), seed, episode_count(config)))
        after = env.hierarchy.report()
        counts = {key: after[key] - before[key] for key in ("fallbacks", "decisions")}
        trials.append(
            figures | {"deterministic": deterministic, "fallback_rate": fallback_rate(counts)}
        )
    best = max(trials, key=lambda trial: (trial["success_rate"] or 0, trial["mean_return"]))
    learner.deterministic = best["deterministic"]
    return best


def evaluate_run(config: Config, run: Path, out: Path | None) -> Result:
    """Return the figures of a run's executor on the test episodes, which ``out`` then holds."""
    decisions: list[Decision] = []
    with closing(evaluation_env(config)) as env, env.hierarchy.listen(decisions.append):
        learner, notes = read_learner(config, run, env)
        is_open = config.deterministic == "auto" and not notes.get("chosen_on_dev")
        if is_open and learner.has_distribution:
            with closing(evaluation_env(config)) as dev_env:
                evaluate_on_dev(learner, dev_env, config, choose=True)
        elif is_open:
            learner.deterministic = True
        executor = learner.executor(env)
        seed = config.episode_seed("test")
        count = episode_count(config)
        with seeded(seed):
            if out is None:
                episodes = play(env, executor, seed, count)
            else:
                episodes = _play_and_keep(env, executor, seed, count, out, config.pictures)
        report = env.hierarchy.report()
    details: dict[str, Any] = {"choices": summarise_decisions(decisions)} if decisions else {}
    details |= {"agents": len(env.agents), "inputs": getattr(env.env, "fingerprint", None)}
    details |= {"deterministic": executor.deterministic, "fallback_rate": fallback_rate(report)}
    details["executor_steps"] = executor_steps(run, notes)
    # A planner that was tuned in this run has its steps in env_steps.
    is_own = config.plans_with(run / PLANNER)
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
