"""Short pieces of trajectories for hindsight Q-learning, and a memory of those with events."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

SEGMENT_STEPS = 4
_SEGMENTS_KEPT_PER_EVENT = 256
_MAX_KEPT_NUMBERS = 2**24  # which are 64 MiB


class Segments(NamedTuple):
    """Consecutive steps of single agents, as floats. The first axis counts the segments.

    Attributes:
        features: The state before each step, and last the one after, ``[_, steps + 1, features]``.
        masks: 1 for the actions that those states allow, ``[_, steps + 1, actions]``.
        actions: ``[_, steps]``.
        rewards: What each step would have earned under each head, ``[_, steps, events + 1]``.
        rose: 1 for the counters that each step raised, ``[_, steps, events]``.
        not_terminated: 0 for a step that terminated its episode, and else 1, ``[_, steps]``.
        is_real: 0 for a step that only pads a segment whose episode has ended, ``[_, steps]``.
    """

    features: Tensor
    masks: Tensor
    actions: Tensor
    rewards: Tensor
    rose: Tensor
    not_terminated: Tensor
    is_real: Tensor


class EventMemory(nn.Module):
    """The latest segments that ended in each event.

    Uniform replay would seldom draw an event that has happened only a few times, and would soon
    forget it.

    Attributes:
        seen: How often each event has happened, ``[events]``.
    """

    _rows: Tensor
    seen: Tensor

    def __init__(self, features: int, events: int, actions: int) -> None:
        super().__init__()
        steps = SEGMENT_STEPS
        self._shapes = [  # those of one segment's fields
            (steps + 1, features),
            (steps + 1, actions),
            (steps,),
            (steps, events + 1),
            (steps, events),
            (steps,),
            (steps,),
        ]
        self._widths = [math.prod(shape) for shape in self._shapes]
        affordable = _MAX_KEPT_NUMBERS // (events * sum(self._widths))
        self._capacity = max(1, min(affordable, _SEGMENTS_KEPT_PER_EVENT))
        self.register_buffer("_rows", torch.zeros(events, self._capacity, sum(self._widths)))
        self.register_buffer("seen", torch.zeros(events, dtype=torch.long))

    def add(self, segments: Segments) -> None:
        """Keep the segments whose last step raised a counter."""
        rows = torch.cat([field.flatten(1) for field in segments], dim=1)
        for segment, event in segments.rose[:, -1].nonzero().tolist():
            self._rows[event, self.seen[event] % self._capacity] = rows[segment]
            self.seen[event] += 1

    def sample(self, count: int) -> Segments | None:
        """Return segments, with the same chance for each event so far. Without any, return None."""
        if not self.seen.any():
            return None
        events = torch.multinomial((self.seen > 0).float(), count, replacement=True)
        kept = self.seen[events].clamp(max=self._capacity)
        places = (torch.rand(count).to(kept.device) * kept).long()
        fields = self._rows[events, places].split(self._widths, dim=1)
        shaped = zip(fields, self._shapes, strict=True)
        return Segments(*(field.unflatten(1, shape) for field, shape in shaped))
