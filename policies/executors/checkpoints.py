"""The whole training state of a Tianshou algorithm or a Stable-Baselines3 policy, as tensors.

Exact resume needs more than weights: the optimisers' moments and learning rates, and plain numbers
such as the updates since the last copy to a target network. Those libraries save these by pickling.
This module finds them by walking a model's attributes, so any algorithm resumes without a pickle.
A *counter* is any such plain number, whether an int or a float.
"""

from collections.abc import Iterator

import numpy as np
import torch

from hierwrap.policies.storage import (
    Tensors,
    optimizer_tensors,
    restore_optimizer,
    under_prefix,
    with_prefix,
)


def training_state(model: torch.nn.Module) -> Tensors:
    """Return a model's weights, and the optimisers and counters among its attributes.

    >>> model = torch.nn.Linear(2, 1)
    >>> model.optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    >>> list(training_state(model))
    ['weights/weight', 'weights/bias', 'rates/0']
    """
    # Tianshou overrides state_dict, and adds objects that are not tensors.
    state = with_prefix("weights", torch.nn.Module.state_dict(model))
    for index, optimizer in enumerate(_optimizers(model)):
        state.update(optimizer_tensors(optimizer, _moments_prefix(index)))
        learning_rates = [group["lr"] for group in optimizer.param_groups]
        state[f"rates/{index}"] = torch.tensor(learning_rates, dtype=torch.float64)
    counters = {}
    for path, (holder, name) in _counters(model).items():
        counters[path] = np.array(getattr(holder, name))  # numpy keeps a float's 64 bits
    state.update(with_prefix("counters", counters))
    return state


def restore_training(model: torch.nn.Module, state: Tensors) -> None:
    """Load what `training_state` returned into a model that was built in the same way."""
    torch.nn.Module.load_state_dict(model, under_prefix("weights", state))
    for index, optimizer in enumerate(_optimizers(model)):
        restore_optimizer(optimizer, state, _moments_prefix(index))
        learning_rates = state.get(f"rates/{index}", torch.zeros(0))
        for group, learning_rate in zip(optimizer.param_groups, learning_rates, strict=False):
            group["lr"] = float(learning_rate)
    counters = _counters(model)
    for path, value in under_prefix("counters", state).items():
        if path in counters:
            holder, name = counters[path]
            setattr(holder, name, value.item())


def _moments_prefix(index: int) -> str:
    """Return the prefix of the stored names of an optimiser's state, given its index."""
    return "moments" if index == 0 else f"moments{index}"


def _components(model: torch.nn.Module) -> Iterator[tuple[str, object]]:
    """Yield, each with its path, the modules and the helper objects that they hold."""
    for path, module in model.named_modules():
        yield path, module
        for name, attribute in vars(module).items():
            values = attribute if isinstance(attribute, list) else [attribute]
            for index, value in enumerate(values):
                if _is_helper(value):
                    yield f"{path}.{name}.{index}", value


def _is_helper(value: object) -> bool:
    """Return whether a value is a library's plain object, such as a scheduler or a running mean."""
    if isinstance(value, torch.nn.Module | torch.optim.Optimizer):
        return False
    return type(value).__module__.startswith(("tianshou", "torch.optim"))


def _optimizers(model: torch.nn.Module) -> list[torch.optim.Optimizer]:
    """Return each optimiser once, in the order in which the attributes were set."""
    optimizers = []
    for _, component in _components(model):
        for value in vars(component).values():
            if isinstance(value, torch.optim.Optimizer) and value not in optimizers:
                optimizers.append(value)
    return optimizers


def _counters(model: torch.nn.Module) -> dict[str, tuple[object, str]]:
    """Return, by path, the object that holds each plain number and the attribute's name."""
    counters = {}
    for path, component in _components(model):
        if type(component).__module__.startswith("torch.nn"):
            continue  # the numbers in torch's layers are sizes, which never change
        for name, value in vars(component).items():
            if isinstance(value, int | float) and not isinstance(value, bool):
                counters[f"{path}.{name}"] = (component, name)
    return counters
