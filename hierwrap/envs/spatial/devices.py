"""Where a batch's tensors live."""

import torch

from hierwrap.core.errors import InputError


def usable_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {name!r} cannot be used here. Pass 'cpu'.") from error
