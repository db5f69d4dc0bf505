"""A FALCON network as a planner, and the file that stores one, which is called a controller.

FALCON is a Q-learner that needs no language model, and is described in `falcon_network`. It reads
numbers and returns an index. A *view* (`PlannerView`) turns an agent's situation into those
numbers, and the index into a subgoal.
"""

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
"""The names, in a file, of the network's three arrays of weights."""


class FalconPlanner(PolicyPlanner):
    """Gives each agent the available subgoal that the network values most."""

    def __init__(self, network: Falcon, view: PlannerView | None = None) -> None:
        super().__init__(policy=self.best, source="falcon", view=view)
        self.network = network

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr(self.network.settings).encode())
        for channel in self.network.weights:
            digest.update(channel.tobytes())
        return f"falcon+{digest.hexdigest()[:16]}"

    def best(self, features: np.ndarray, available: np.ndarray) -> np.ndarray:
        """Return the index of each agent's best subgoal.

        Args:
            features: ``[agents, features]``, each from 0 to 1.
            available: ``[agents, subgoals]``, true for the subgoals that may be chosen.
        """
        state_weights, action_weights, _ = self.network.weights
        # The network holds two weights for each feature x: one for x, and one for 1 - x.
        fits_states = 2 * features.shape[1] == state_weights.shape[1]
        fits_actions = available.shape[1] == action_weights.shape[1]
        if not (fits_states and fits_actions):
            raise InputError("This FALCON controller is for another environment. Train one here.")
        values = np.array([self.network.values(state) for state in features])
        # Values lie from 0 to 1, so -1 rules a subgoal out.
        return np.where(available, values, -1).argmax(axis=1)


def load_planner(translator: Translator | None, path: str) -> FalconPlanner:
    """Return the planner of the spec ``falcon:PATH``."""
    file = Path(path).expanduser()
    network = read_falcon(file)
    _, notes = read_tensors(file)
    if not notes.get("view"):  # a spatial environment gives its subgoals and features itself
        return FalconPlanner(network)
    subgoal_names, numbers = notes["view"]
    return FalconPlanner(network, PlannerView(tuple(subgoal_names), numbers, translator))


def write_falcon(path: Path, network: Falcon, view: PlannerView | None = None) -> None:
    """Write a controller, with the subgoal names and the size of observation that it is for."""
    notes = {
        "settings": asdict(network.settings),
        "view": None if view is None else [view.subgoal_names, view.numbers],
    }
    write_tensors(path, dict(zip(CHANNELS, network.weights, strict=True)), notes)


def read_falcon(path: Path) -> Falcon:
    """Return the network in a controller's file."""
    try:
        channels, notes = read_tensors(path)
        network = Falcon(features=0, actions=0, settings=Settings(**notes["settings"]))
        # The stored weights bring the real sizes.
        network.weights = [channels[name].numpy().copy() for name in CHANNELS]
    except (InputError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is no FALCON controller ({error}). Make one with: hierwrap falcon PRESET"
        ) from None
    return network
