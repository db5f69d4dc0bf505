"""Units on a map: SMAC and MOSMAC in StarCraft II, and MOSMAC's navigation without the game."""

from hierwrap.core.errors import require

require("starcraft", "torch", "scipy", "PIL")

from hierwrap.envs.starcraft.game_tasks import mosmac, smac  # noqa: E402
from hierwrap.envs.starcraft.generator import generate_map  # noqa: E402
from hierwrap.envs.starcraft.map_files import read_map  # noqa: E402
from hierwrap.envs.starcraft.maps import Terrain  # noqa: E402
from hierwrap.envs.starcraft.terrain_task import terrain  # noqa: E402

__all__ = ["Terrain", "generate_map", "mosmac", "read_map", "smac", "terrain"]
