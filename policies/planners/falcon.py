"""A FALCON network as a planner, and its file."""

import hashlib
from dataclasses import asdict
from pathlib import Path

import numpy as np

from hierwrap.core.errors import InputError, require
from hierwrap.core.parts import Translator
from hierwrap.policies.planners.falcon_network import Falcon, Settings
from hierwrap.wrappers.policy_planner import PlannerView, PolicyPlanner

require("train", "torch", "safetensors")

from hierwrap.policies.storage import read_tensors, write_tensors  # noqa: E402

CHANNELS = ("state", "action", "value")


class FalconPlanner(PolicyPlanner):
    """Gives each agent the available subgoal that the network values most."""

    def __init__(self, network: Falcon, view: PlannerView | None = None) -> None:
        super().__init__(self.best, "falcon", view)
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


def load_planner(translator: Translator | None, path: str) -> FalconPlanner:
    """The entry point of ``falcon:PATH``. A file without a view is for a plane's subgoals."""
    network, view = read_falcon(file := Path(path).expanduser()), read_tensors(file)[1].get("view")
    return FalconPlanner(network, view and PlannerView(tuple(view[0]), view[1], translator))


def write_falcon(path: Path, network: Falcon, view: PlannerView | None = None) -> None:
    notes = {
        "settings": asdict(network.settings),
        "view": view and [view.subgoal_names, view.numbers],
    }
    write_tensors(path, dict(zip(CHANNELS, network.weights, strict=True)), notes)


def read_falcon(path: Path) -> Falcon:
    try:
        channels, notes = read_tensors(path)
        network = Falcon(0, 0, Settings(**notes["settings"]))
        network.weights = [channels[name].numpy().copy() for name in CHANNELS]
    except (InputError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is no FALCON controller ({error}). Make one with: hierwrap falcon PRESET"
        ) from None
    return network
