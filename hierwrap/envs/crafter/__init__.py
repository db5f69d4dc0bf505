"""Crafter (Hafner, 2022): survival and crafting in an open world, scored by 22 achievements.

- ``task``: the entry point of ``HierCrafter-v0``.
- ``flat``: Crafter as a Gymnasium environment.
- ``game``: the ``crafter`` package's game, made repeatable and faster.
- ``generation``: a faster way to run that package's world generator.
- ``features``: the symbolic observation of the agent's own view.
- ``scores``: the achievement rates, and the Crafter score.
"""

from hierwrap.envs.crafter.task import make

__all__ = ["make"]
