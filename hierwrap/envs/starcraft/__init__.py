"""Units on a map: SMAC and MOSMAC in StarCraft II, and MOSMAC's navigation without the game.

SMAC is the StarCraft Multi-Agent Challenge, a benchmark of battles. MOSMAC is its multi-objective
variant, in which a team also travels a long way across the map.

- ``tasks``: the entry point of ``HierTerrain-v0``, which runs on hierwrap's simulator.
- ``game_tasks``: the entry points of ``HierSMAC-v0`` and ``HierMOSMAC-v0``, which need the game.
- ``field``: the base class of the two flat environments, ``simulator`` and ``game``. A *field* is
  a batch of worlds with units on a map.
- ``motion`` and ``features``: the simulator's physics, and its observation and reward.
- ``scene``: what the planner sees and remembers.
- ``planning``: the planner's prompts, and the scripted planner.
- ``orders``: the effect of a subgoal, which is an order to move or to attack.
- ``maps`` and ``map_files``: the terrain, and how it is generated or read from a file.
- ``courses`` and ``waypoint_files``: a team's start, its goal and the waypoints in between.
- ``occupancy`` and ``shortest_paths``: queries about the terrain.
"""

from hierwrap.core.errors import require

# If one of these modules is missing, the error says to install the extra "starcraft".
require("starcraft", "torch", "scipy", "PIL")

from hierwrap.envs.starcraft.game_tasks import mosmac, smac  # noqa: E402
from hierwrap.envs.starcraft.map_files import read_map  # noqa: E402
from hierwrap.envs.starcraft.maps import Terrain, generate_map  # noqa: E402
from hierwrap.envs.starcraft.tasks import terrain  # noqa: E402

__all__ = ["Terrain", "generate_map", "mosmac", "read_map", "smac", "terrain"]
