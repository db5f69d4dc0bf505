"""Units on a map: SMAC and MOSMAC in StarCraft II, and MOSMAC's navigation without the game.

- ``tasks`` and ``game_tasks``: the entry points of the three ids.
- ``field``: the base class of the two flat environments, ``simulator`` and ``game``.
- ``motion`` and ``features``: the simulator's physics, and its observation and reward.
- ``scene``, ``planning`` and ``orders``: what the planner sees, its prompts and rule, and what its
  subgoals do.
- ``maps``, ``map_files``, ``courses`` and ``waypoint_files``: the terrain, and the trip across it.
- ``occupancy`` and ``shortest_paths``: queries about the terrain.
"""

from hierwrap.core.errors import require

require("starcraft", "torch", "scipy", "PIL")

from hierwrap.envs.starcraft.game_tasks import mosmac, smac  # noqa: E402
from hierwrap.envs.starcraft.map_files import read_map  # noqa: E402
from hierwrap.envs.starcraft.maps import Terrain, generate_map  # noqa: E402
from hierwrap.envs.starcraft.tasks import terrain  # noqa: E402

__all__ = ["Terrain", "generate_map", "mosmac", "read_map", "smac", "terrain"]
