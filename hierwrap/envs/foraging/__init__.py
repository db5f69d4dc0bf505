"""Level-based foraging (Christianos et al., 2020), in which a planner assigns a team to food.

This folder uses only hierwrap's public names, so it is also a model for adding a team benchmark.

- ``task``: the entry point of ``HierForaging-v0``, and the functions that define its subgoals.
- ``team``: the ``lbforaging`` package as a PettingZoo environment.
"""

from hierwrap.envs.foraging.task import make

__all__ = ["make"]
