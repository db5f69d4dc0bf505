"""Rounds in which a text agent plays train variations, and the samples that it learns from them.

Two methods have such rounds. Multi²'s *online* stage trains the executor by implicit Q-learning.
Under *learning from play*, each role imitates the lessons that `hindsight` finds in its play.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hierwrap.core.episodes import Job
from hierwrap.envs.text.finding import FOUND, SubgoalFinder, finders_by_task
from hierwrap.policies.llm import LocalLLM
from hierwrap.policies.multi2.actor import Actor
from hierwrap.policies.multi2.implicit_q import Transition
from hierwrap.policies.multi2.settings import Multi2Settings
from hierwrap.runs.config import PROTOCOL_KEYS, Config
from hierwrap.runs.progress import Progress
from hierwrap.runs.records import write_records
from hierwrap.runs.text import hindsight, sampling
from hierwrap.runs.text.agents import (
    Player,
    TextMethod,
    env_arguments,
    make_player,
    reply_room,
)
from hierwrap.runs.text.episode_files import read_episodes
from hierwrap.runs.text.evaluation import find_protocol
from hierwrap.runs.text.playing import Record, play_records
from hierwrap.runs.text.training_data import Role, TrainingData


class OwnPlay:
    """Plays a run's rounds, and keeps each in the run's folder, so that it is played only once."""

    def __init__(self, config: Config, data: TrainingData, run: Path, progress: Progress) -> None:
        self._config = config
        self._settings: Multi2Settings = config.executor_settings
        self._data = data
        self._task = data.task
        self._protocol = find_protocol(data.task, self._settings.protocol)
        self._run = run
        self._progress = progress

    def play_online_round(self, adapter: Path, number: int) -> None:
        """Add a round of the online stage, in which the executor samples."""

        def play() -> list[Record]:
            config = self._config
            rng = np.random.default_rng([config.seed, number])
            jobs = self._random_train_jobs(
                self._protocol.tasks, self._settings.online.episodes, rng
            )
            llm = LocalLLM(
                adapter=adapter,
                temperature=self._settings.online.temperature,
                max_tokens=reply_room(config, str(adapter)),
                dtype=self._settings.play_dtype,
                seed=int(rng.integers(2**32)),
            )
            player = Player(Actor(llm), self._task.prompts, fingerprint=adapter.name, models=[llm])
            return self._play(player, env_arguments(config, self._run), jobs, number)

        self._add_round(self._run / f"online-{number}.jsonl", play)

    def play_round(self, method: TextMethod, number: int) -> None:
        """Add a round of learning from play, in which the method's adapters both sample."""

        def play() -> list[Record]:
            rng = np.random.default_rng([self._config.seed, number])
            settings = self._settings.play
            learnt = self._settings.tasks
            tasks = self._task.task_names(learnt) if learnt else self._protocol.tasks
            count = math.ceil(settings.episodes / settings.attempts)
            chosen = self._random_train_jobs(tasks, count, rng)
            jobs = [job for job in chosen for _ in range(settings.attempts)][: settings.episodes]
            keys = {
                "temperature": settings.temperature,
                "seed": int(rng.integers(2**32)),
            }
            config = self._config.with_keys(keys)
            player = make_player(config, self._run, method)
            return self._play(player, env_arguments(config, self._run, method), jobs, number)

        self._add_round(self._run / f"play-{number}.jsonl", play)

    def online_draw(self) -> list[Transition]:
        """Return the executor's samples from the latest online round."""
        examples = self._data.examples(sampling.executor_examples, self._data.played_rounds[-1])
        return self._data.draw(examples, self._settings.online.tokens)

    def planner_draw(self) -> list[Transition]:
        """Return the planner's samples for the latest round of learning from play."""
        return self._draw(self._data.planner_role, self._settings.play.planner_tokens)

    def executor_draw(self) -> list[Transition]:
        """Return the executor's samples for the latest round of learning from play."""
        return self._draw(sampling.executor_examples, self._settings.play.executor_tokens)

    def flat_draw(self) -> list[Transition]:
        """Return a flat agent's samples for the latest round, on the budgets of both roles."""
        tokens = self._settings.play.planner_tokens + self._settings.play.executor_tokens
        return self._draw(sampling.flat_examples, tokens)

    def _draw(self, role: Role, tokens: int) -> list[Transition]:
        """Draw from the latest round's lessons, and from the demonstrations to keep those."""
        data = self._data
        lessons = hindsight.lessons(self._task, role, data.played_rounds[-1], self.finders)
        for_lessons = round(tokens * (1 - self._settings.play.rehearsal)) if lessons else 0
        rehearsed = data.to_clone(role)
        number = len(data.played_rounds)
        drawn = []
        for examples, budget in ((lessons, for_lessons), (rehearsed, tokens - for_lessons)):
            if budget:
                drawn += data.draw(examples, budget, seed=[self._config.seed, number])
        return drawn

    @cached_property
    def finders(self) -> dict[str, SubgoalFinder]:
        """The finder of each task whose demonstrations have found subgoals."""
        demonstrations = self._data.demonstrations
        return finders_by_task([demo for demo in demonstrations if demo.subgoal_source == FOUND])

    def _add_round(self, path: Path, play: Callable[[], list[Record]]) -> None:
        if not path.exists():
            write_records(path, play())
        episodes = []
        for episode in read_episodes(path):
            # By default a [done] is rewarded only on an expert's step. No step here is injected
            # noise, so all are marked as an expert's.
            steps = tuple(replace(step, expert=True) for step in episode.steps)
            episodes.append(replace(episode, steps=steps))
        self._data.played_rounds.append(episodes)

    def _play(
        self, player: Player, given: dict[str, Any], jobs: list[Job], number: int
    ) -> list[Record]:
        config = self._config
        # The config's task and split are for the evaluation. A round plays its own train jobs.
        arguments = {key: value for key, value in given.items() if key not in PROTOCOL_KEYS}
        arguments.update(self._task.env_arguments(self._protocol, "train"), env_id=config.env_id)
        records = []
        for record in play_records(self._task, arguments, player, config.worlds, config.seed, jobs):
            records.append(record)
            self._progress(f"play {number}", len(records), len(jobs))
        return records

    def _random_train_jobs(
        self, names: Sequence[str], count: int, rng: np.random.Generator
    ) -> list[Job]:
        variations = {task: self._task.variations(task, "train") for task in names}
        tasks = [task for task in variations if variations[task]]
        jobs = []
        for task in rng.choice(tasks, count).tolist():
            index = int(rng.integers(len(variations[task])))
            jobs.append((task, variations[task][index]))
        return jobs
