"""A FALCON network as a planner, and its file."""

import hashlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from hierwrap.core.errors import InputError, require
from hierwrap.envs.spatial.policy_planner import PolicyPlanner
from hierwrap.policies.planners.falcon_network import Falcon, Settings

require("train", "torch", "safetensors")

from hierwrap.policies.storage import read_tensors, write_tensors  # noqa: E402

_CHANNELS = ("state", "action", "value")


class FalconPlanner(PolicyPlanner):
    """Gives each agent the available subgoal that the network values most."""

    def __init__(self, network: Falcon) -> None:
        super().__init__(self.best, source="falcon")
        self.network = network

    @property
    def fingerprint(self) -> str:
        parts = [repr(self.network.settings).encode(), *(w.tobytes() for w in self.network.weights)]
        return f"falcon+{hashlib.sha256(b''.join(parts)).hexdigest()[:16]}"

    def best(self, features: np.ndarray, available: np.ndarray) -> np.ndarray:
        states, actions, _ = self.network.weights
        if (2 * features.shape[1], available.shape[1]) != (states.shape[1], actions.shape[1]):
            raise InputError("This FALCON controller is for another environment. Train one here.")
        values = np.array([self.network.values(state) for state in features])
        return np.where(available, values, -1).argmax(axis=1)


def load_planner(translator: object, path: str) -> FalconPlanner:
    """The entry point of ``falcon:PATH``."""
    return FalconPlanner(read_falcon(Path(path).expanduser()))


def write_falcon(path: Path, network: Falcon, **notes: Any) -> None:
    channels = dict(zip(_CHANNELS, network.weights, strict=True))
    write_tensors(path, channels, {"settings": asdict(network.settings), **notes})


def read_falcon(path: Path) -> Falcon:
    try:
        channels, notes = read_tensors(path)
        network = Falcon(0, 0, Settings(**notes["settings"]))
        network.weights = [channels[name].numpy().copy() for name in _CHANNELS]
    except (InputError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is no FALCON controller ({error}). Make one with: hierwrap falcon PRESET"
        ) from None
    return network
