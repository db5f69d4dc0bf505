"""Looks for StarCraft II, its Python packages and its maps, for ``hierwrap doctor``."""

from hierwrap.envs.installation import Finding, game, maps, mosmac_package, smac_package


def check_smac() -> list[Finding]:
    """Look for everything that ``HierSMAC-v0`` needs beside its extra."""
    return [game(), smac_package(), maps("SMAC")]


def check_mosmac() -> list[Finding]:
    """Look for everything that ``HierMOSMAC-v0`` needs beside its extra."""
    return [game(), smac_package(), mosmac_package(), maps("MOSMAC")]
