"""MiniGrid and BabyAI (Chevalier-Boisvert et al., 2019 and 2023), built from public names only."""

from hierwrap.envs.minigrid.task import make

__all__ = ["make"]
