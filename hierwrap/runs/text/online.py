"""The play that the online stage learns from."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from hierwrap.core.episodes import Episode
from hierwrap.envs.text.task import TextTask
from hierwrap.policies.executors.text.actor import Actor
from hierwrap.policies.llm import LocalLLM
from hierwrap.runs.config import PROTOCOL_KEYS, Config
from hierwrap.runs.records import write_records
from hierwrap.runs.text.agents import Player, env_arguments, reply_room
from hierwrap.runs.text.episode_files import read_episodes
from hierwrap.runs.text.evaluation import find_protocol, play_records
from hierwrap.runs.text.settings import Multi2Settings


def explore(
    config: Config, task: TextTask, adapter: Path, number: int, progress: Callable[[int, int], None]
) -> list[Episode]:
    """Return a round's episodes: random train variations, played by an executor that samples."""
    settings: Multi2Settings = config.executor_settings
    if not (path := adapter.parent / f"online-{number}.jsonl").exists():
        rules = find_protocol(task, settings.protocol)
        rng = np.random.default_rng([config.seed, number])
        pools = {name: own for name in rules.tasks if (own := task.variations(name, "train"))}
        names = rng.choice(list(pools), settings.online.episodes).tolist()
        jobs = [(name, pools[name][int(rng.integers(len(pools[name])))]) for name in names]
        llm = LocalLLM(
            adapter=adapter,
            temperature=settings.online.temperature,
            max_tokens=reply_room(config, str(adapter)),
            dtype=settings.play_dtype,
            seed=int(rng.integers(2**32)),
        )
        given = env_arguments(config, adapter.parent).items()
        arguments = {key: value for key, value in given if key not in PROTOCOL_KEYS}
        arguments |= {"env_id": config.env_id, **task.env_arguments(rules, "train")}
        player, records = Player(Actor(llm), task.prompts, adapter.name, [llm]), []
        for record in play_records(task, arguments, player, config.worlds, config.seed, jobs):
            records.append(record)
            progress(len(records), len(jobs))
        write_records(path, records)
    # No step is a deliberate mistake, so each `[done]` counts where the task vouches for it.
    return [
        replace(episode, steps=tuple(replace(step, expert=True) for step in episode.steps))
        for episode in read_episodes(path)
    ]
