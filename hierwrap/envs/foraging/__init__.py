"""Level-based foraging (Christianos et al., 2020), built from public names only."""

from hierwrap.envs.foraging.task import make

__all__ = ["make"]
