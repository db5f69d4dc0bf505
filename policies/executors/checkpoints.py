"""The whole training state of a Tianshou algorithm or a Stable-Baselines3 policy, as tensors."""

from collections.abc import Iterator
from typing import Any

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
    """Return a model's weights, and the optimisers and counters that are its parts' attributes."""
    state = with_prefix("weights", torch.nn.Module.state_dict(model))  # Tianshou's own adds objects
    for index, optimizer in enumerate(_optimizers(model)):
        state |= optimizer_tensors(optimizer, f"moments{index or ''}")
        rates = [group["lr"] for group in optimizer.param_groups]
        state[f"rates/{index}"] = torch.tensor(rates, dtype=torch.float64)
    numbers = {path: np.array(getattr(*place)) for path, place in _counters(model).items()}
    return state | with_prefix("counters", numbers)


def restore_training(model: torch.nn.Module, state: Tensors) -> None:
    torch.nn.Module.load_state_dict(model, under_prefix("weights", state))
    for index, optimizer in enumerate(_optimizers(model)):
        restore_optimizer(optimizer, state, f"moments{index or ''}")
        for group, rate in zip(
            optimizer.param_groups, state.get(f"rates/{index}", []), strict=False
        ):
            group["lr"] = float(rate)
    places = _counters(model)
    for path, value in under_prefix("counters", state).items():
        if path in places:
            setattr(*places[path], value.item())


def _parts(model: torch.nn.Module) -> Iterator[tuple[str, Any]]:
    """Yield the modules, and the plain objects that they hold, such as running statistics."""
    for path, module in model.named_modules():
        yield path, module
        for name, value in vars(module).items():
            for index, part in enumerate(value if isinstance(value, list) else [value]):
                is_plain = not isinstance(part, torch.nn.Module | torch.optim.Optimizer)
                if is_plain and type(part).__module__.startswith(("tianshou", "torch.optim")):
                    yield f"{path}.{name}.{index}", part


def _optimizers(model: torch.nn.Module) -> list[torch.optim.Optimizer]:
    values = (value for _, part in _parts(model) for value in vars(part).values())
    return list(dict.fromkeys(v for v in values if isinstance(v, torch.optim.Optimizer)))


def _counters(model: torch.nn.Module) -> dict[str, tuple[Any, str]]:
    """Return the owner and name of each plain number, such as the updates since a target's copy."""
    return {
        f"{path}.{name}": (part, name)
        for path, part in _parts(model)
        for name, value in vars(part).items()
        if isinstance(value, int | float)
        and not isinstance(value, bool)
        and not type(part).__module__.startswith("torch.nn")
    }
