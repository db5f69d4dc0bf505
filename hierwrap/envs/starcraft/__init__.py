"""Units on a map: SMAC and MOSMAC in StarCraft II, and MOSMAC's navigation without the game.

Nothing is imported here, so that ``hierwrap doctor`` can look for the game with no extra installed.
"""
