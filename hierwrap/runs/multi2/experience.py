"""The recorded episodes that a run learns from. All are played on train variations."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from hierwrap.core.errors import InputError
from hierwrap.envs.scienceworld import ScienceWorld
from hierwrap.runs.config import Config
from hierwrap.runs.folder import EPISODES
from hierwrap.runs.multi2.settings import Settings
from hierwrap.runs.recipes import Progress
from hierwrap.runs.records import write_records
from hierwrap.runs.scienceworld.datasets import build_dataset
from hierwrap.runs.scienceworld.demonstrations import tour
from hierwrap.runs.scienceworld.episodes import Episode, read_episodes
from hierwrap.runs.scienceworld.protocols import find_protocol


def gather(config: Config, folder: Path, progress: Progress) -> list[Episode]:
    """Return the dataset's episodes, after building or resuming it if the run has to."""
    settings: Settings = config.executor_settings
    data = Path(settings.data) if settings.data else folder / "data"
    if not settings.data:
        tasks = settings.tasks or find_protocol(settings.protocol).tasks
        show = partial(progress, "data")
        build_dataset(data, tasks, variations=settings.variations, seed=config.seed, progress=show)
    episodes = _within(list(read_episodes(data / EPISODES)), config.steps)
    if not any(episode.score == 100 for episode in episodes):
        raise InputError(f"{data} has no solved episode to learn from. Build it again, larger.")
    return episodes


def gather_tours(count: int, seed: int, folder: Path) -> list[Episode]:
    """Return walks between random rooms. Demonstrations alone leave most routes out."""
    path = folder / "tours.jsonl"
    if count and not path.exists():
        rng = np.random.default_rng(seed)
        with ScienceWorld("find-plant", "train") as env:
            variations = rng.choice(env.variations("find-plant"), count).tolist()
            write_records(path, [tour(env, "find-plant", v, rng).to_record() for v in variations])
    return list(read_episodes(path)) if count else []


def names_in(episodes: Sequence[Episode]) -> list[str]:
    """Return the names of the things that were seen at the start or the end of an episode."""
    memories = (episode.memories() for episode in episodes if episode.score == 100)
    return sorted({t.name for own in memories for m in (own[0], own[-1]) for t in m.in_reach})


def _within(episodes: list[Episode], steps: int) -> list[Episode]:
    """Take episodes from each task in turn, until they hold this many steps. 0 takes all."""
    tasks = defaultdict(list)
    for episode in episodes:
        tasks[episode.task].append(episode)
    mixed = [e for row in itertools.zip_longest(*tasks.values()) for e in row if e]
    before = itertools.accumulate((len(episode.steps) for episode in mixed), initial=0)
    return [e for e, used in zip(mixed, before, strict=False) if not steps or used < steps]
