"""A short tuning run on a toy task."""

from hierwrap.runs.config import Config

QUICK = {"env_id": "Errands-v0", "executor": "independent-ppo", "worlds": 16, "pictures": False}


def config(**changes):
    table = QUICK | {"planner": "table", "tune_planner": True, "steps": 9600}
    return Config.from_table(
        table | {"settings": {"independent-ppo": {"epoch_length": 100}}}
    ).updated(changes)
