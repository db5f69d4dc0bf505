"""Finding the kinds of decision that a trained adapter still gets wrong."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from hierwrap.policies.llm.backbone import load_backbone
from hierwrap.policies.llm.forward import reply_losses
from hierwrap.policies.llm.sources import find_adapter
from hierwrap.runs.multi2.lessons import Kind, Lesson

_PROBES = 6


@torch.no_grad()
def mean_losses(adapter: Path, kinds: Mapping[Kind, Sequence[Lesson]]) -> dict[Kind, float]:
    """Estimate each kind's loss from a few of its lessons.

    The losses are rounded, so that a resumed run draws the same samples on another machine.
    """
    source, rng = find_adapter(adapter), np.random.default_rng(0)
    backbone, losses = load_backbone(source.model), {}
    with backbone.using(backbone.load_adapter(source)):
        for kind, lessons in kinds.items():
            steps = (lessons[i].step for i in rng.permutation(len(lessons))[:_PROBES])
            samples = [backbone.tokens.pair(step.prompt, step.action) for step in steps]
            losses[kind] = round(reply_losses(backbone, samples).mean().item(), 1)
    return losses
