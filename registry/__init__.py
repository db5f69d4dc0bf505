"""Environment ids, planner specs, executors, presets and shipped weights.

This file registers the built-in benchmarks, so that the code that they share need not name any of
them. The entry points are strings, so that ``import hierwrap`` loads no torch, model or JVM. The
docstring of ``register`` explains its arguments.
"""

from hierwrap.core.specs import SPECS
from hierwrap.envs.installation import Extra
from hierwrap.envs.textworld import games
from hierwrap.registry.environments import register
from hierwrap.registry.planners import PLANNERS
from hierwrap.registry.text_tasks import register_text

# Each is the name of a pip extra of hierwrap, and the modules that show that it is installed.
_VMAS = Extra("vmas", ("torch", "vmas", "PIL"))
_STARCRAFT = Extra("starcraft", ("torch", "scipy", "PIL", "mpyq"))

# The core looks up planner specs in SPECS. It may not import the registry, so SPECS is filled here.
SPECS.update(PLANNERS)

register(
    "HierScienceWorld-v0",
    "hierwrap.envs.scienceworld:make",
    summary="30 science tasks in text, on the ScienceWorld simulator",
    extra=Extra("scienceworld", ("scienceworld",)),
    text_task="hierwrap.envs.scienceworld.raw_task:text_task",
    doctor="hierwrap.envs.java:check_java",
)
register(
    "HierTextCraft-v0",
    "hierwrap.envs.textcraft:make",
    summary="crafting Minecraft items from their recipes, in text",
    extra=Extra("textcraft", ("textcraft",)),
    text_task="hierwrap.envs.textcraft:TextCraftTask",
)
register_text(
    "HierTextWorldExpress-v0",
    games.TextWorldExpress,
    demonstration=games.gold_path,
    valid_actions=games.valid_actions,
    tasks=games.GAMES,
    splits=games.FOLDS,
    max_score=1,
    summary="eight text games with gold paths, such as cooking and tidying a house",
    extra=Extra("textworld", ("textworld_express",)),
    doctor="hierwrap.envs.java:check_java",
)
register(
    "HierMiniGrid-v0",
    "hierwrap.envs.minigrid:make",
    summary="any task of MiniGrid or BabyAI, with subgoals about the objects seen",
    extra=Extra("minigrid", ("minigrid",)),
)
register(
    "HierCrafter-v0",
    "hierwrap.envs.crafter:make",
    summary="survival and crafting in an open world, scored by 22 achievements",
    extra=Extra("crafter", ("crafter", "numba")),
)
register(
    "HierForaging-v0",
    "hierwrap.envs.foraging:make",
    team=True,
    summary="any task of level-based foraging, with one planner that assigns food",
    extra=Extra("foraging", ("lbforaging", "PIL")),
)
register(
    "HierNavigation-v0",
    "hierwrap.envs.vmas:navigation",
    team=True,
    summary="four agents meet at one goal, on VMAS",
    extra=_VMAS,
)
register(
    "HierPassage-v0",
    "hierwrap.envs.vmas:passage",
    team=True,
    summary="five agents cross a wall through one gap, on VMAS",
    extra=_VMAS,
)
register(
    "HierTerrain-v0",
    "hierwrap.envs.starcraft:terrain",
    team=True,
    summary="four units cross cliffs and ramps: MOSMAC's navigation, simulated without the game",
    extra=_STARCRAFT,
)
register(
    "HierSMAC-v0",
    "hierwrap.envs.starcraft:smac",
    team=True,
    summary="SMAC's battles, in StarCraft II",
    extra=_STARCRAFT,
    doctor="hierwrap.envs.starcraft.installation:check_smac",
)
register(
    "HierMOSMAC-v0",
    "hierwrap.envs.starcraft:mosmac",
    team=True,
    summary="MOSMAC's long-range tasks, in StarCraft II",
    extra=_STARCRAFT,
    doctor="hierwrap.envs.starcraft.installation:check_mosmac",
)
