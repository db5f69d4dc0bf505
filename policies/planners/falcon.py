"""A FALCON network as a planner, and its file."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from hierwrap.core.errors import InputError, require
from hierwrap.envs.spatial.policy_planner import PolicyPlanner
from hierwrap.policies.planners.falcon_network import Falcon, Settings

require("train", "safetensors")

from safetensors import SafetensorError, safe_open  # noqa: E402
from safetensors.numpy import save  # noqa: E402

_FORMAT = 1
_CHANNELS = ("state", "action", "value")


class FalconPlanner(PolicyPlanner):
    """Gives each agent the available subgoal that the network values most."""

    def __init__(self, network: Falcon) -> None:
        super().__init__(self.best, source="falcon")
        self.network = network

    @property
    def fingerprint(self) -> str:
        return f"falcon+{hashlib.sha256(to_bytes(self.network)).hexdigest()[:16]}"

    def best(self, features: np.ndarray, available: np.ndarray) -> np.ndarray:
        states, actions, _ = self.network.weights
        if (2 * features.shape[1], available.shape[1]) != (states.shape[1], actions.shape[1]):
            raise InputError("This FALCON controller is for another environment. Train one here.")
        values = np.array([self.network.values(state) for state in features])
        return np.where(available, values, -1).argmax(axis=1)


def load_planner(translator: object, path: str) -> FalconPlanner:
    """The entry point of ``falcon:PATH``."""
    return FalconPlanner(read_falcon(Path(path).expanduser()))


def to_bytes(network: Falcon) -> bytes:
    notes = json.dumps({"format": _FORMAT, "settings": asdict(network.settings)})
    return save(dict(zip(_CHANNELS, network.weights, strict=True)), {"hierwrap": notes})


def read_falcon(path: Path) -> Falcon:
    try:
        with safe_open(path, "numpy") as file:
            notes = json.loads((file.metadata() or {})["hierwrap"])
            if notes["format"] != _FORMAT:
                raise InputError(f"its format is not {_FORMAT}; upgrade hierwrap")
            network = Falcon(0, 0, Settings(**notes["settings"]))
            network.weights = [file.get_tensor(channel) for channel in _CHANNELS]
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is no FALCON controller ({error}). Make one with: hierwrap falcon PRESET"
        ) from None
    return network
