"""Environment ids, planner specs, executors, presets and shipped weights."""

from hierwrap.core.specs import SPECS
from hierwrap.registry.environments import register
from hierwrap.registry.planners import PLANNERS

SPECS.update(PLANNERS)

register(
    "HierScienceWorld-v0",
    "hierwrap.envs.scienceworld:make",
    summary="30 science tasks in text, on the ScienceWorld simulator",
)
register(
    "HierTextCraft-v0",
    "hierwrap.envs.textcraft:make",
    summary="crafting Minecraft items from their recipes, in text",
)
register(
    "HierMiniGrid-v0",
    "hierwrap.envs.minigrid:make",
    summary="any task of MiniGrid or BabyAI, with subgoals about the objects seen",
)
register(
    "HierForaging-v0",
    "hierwrap.envs.foraging:make",
    team=True,
    summary="any task of level-based foraging, with one planner that assigns food",
)
register(
    "HierNavigation-v0",
    "hierwrap.envs.vmas:navigation",
    team=True,
    summary="four agents meet at one goal, on VMAS",
)
register(
    "HierPassage-v0",
    "hierwrap.envs.vmas:passage",
    team=True,
    summary="five agents cross a wall through one gap, on VMAS",
)
register(
    "HierTerrain-v0",
    "hierwrap.envs.starcraft:terrain",
    team=True,
    summary="four units cross cliffs and ramps: MOSMAC's navigation, simulated without the game",
)
register(
    "HierSMAC-v0",
    "hierwrap.envs.starcraft:smac",
    team=True,
    summary="SMAC's battles, in StarCraft II",
)
register(
    "HierMOSMAC-v0",
    "hierwrap.envs.starcraft:mosmac",
    team=True,
    summary="MOSMAC's long-range tasks, in StarCraft II",
)
