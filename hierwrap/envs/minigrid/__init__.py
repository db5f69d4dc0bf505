"""MiniGrid and BabyAI (Chevalier-Boisvert et al., 2019 and 2023), with subgoals about objects.

This folder uses only hierwrap's public names, so it is also a model for adding a benchmark.

- ``task``: the entry point of ``HierMiniGrid-v0``, and rule-based planners for two levels.
- ``subgoals``: the functions that define the subgoals.
- ``memory``: the map of what the agent has seen, which those functions read.
- ``wrappers``: Gymnasium wrappers that keep that map, and that split the missions.
"""

from hierwrap.envs.minigrid.task import make

__all__ = ["make"]
