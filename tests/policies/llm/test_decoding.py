"""Each fast path against the plain way of transformers."""

import numpy as np
import pytest
import torch

from hierwrap.policies.llm import LocalLLM, decoding
from hierwrap.policies.llm.backbone import load_backbone
from hierwrap.policies.llm.forward import reply_losses
from hierwrap.policies.llm.sources import find_adapter

PROMPTS = ["up", "down there", "right", "a much longer prompt " * 8]


def plain_loss(backbone, prompt, reply):
    read, written = backbone.tokens.pair(prompt, reply)
    if backbone.is_causal:
        ids = read + written
        labels = [-100] * len(read) + written
    else:
        ids = read
        labels = written
    output = backbone.model(input_ids=torch.tensor([ids]), labels=torch.tensor([labels]))
    return output.loss.item() * len(written)


def test_batched_writing_equals_generate(model, adapter):
    backbone = load_backbone(model)
    expected = []
    with backbone.using(backbone.load_adapter(find_adapter(adapter))):
        for prompt in PROMPTS:
            ids = torch.tensor([backbone.tokens.prompt(prompt)])
            ends = list(backbone.tokens.ends)
            output = backbone.model.generate(ids, max_new_tokens=9, eos_token_id=ends)[0]
            if backbone.is_causal:
                output = output[ids.shape[1] :]
            expected.append(backbone.tokens.text(output))
        assert decoding.generate(backbone, PROMPTS, np.zeros, 9) == expected


def test_training_losses_equal_the_plain_loss(model):
    backbone = load_backbone(model)
    options = [["north", "no", ""], ["a"], ["east", "north east"], ["x", "yy"]]
    pairs = [(p, option) for p, row in zip(PROMPTS, options, strict=True) for option in row]
    expected = pytest.approx([plain_loss(backbone, *pair) for pair in pairs], rel=1e-4)
    samples = [backbone.tokens.pair(*pair) for pair in pairs]
    assert reply_losses(backbone, samples).tolist() == expected


def test_scoring_reads_a_prompt_once(model):
    backbone = load_backbone(model)
    read = []
    first = (
        backbone.model.model.layers[0] if backbone.is_causal else backbone.model.encoder.block[0]
    )
    with first.register_forward_pre_hook(lambda _, args: read.append(args[0][..., 0].numel())):
        decoding.choose(backbone, ["p" * 100], [list("abcdefgh")], np.zeros)
    assert 100 <= sum(read) < 120


def test_choosing_equals_scoring_every_option(model, adapter, monkeypatch):
    monkeypatch.setattr(decoding, "_BATCH_LOGITS", 16)
    backbone = load_backbone(model)
    rng = np.random.default_rng(0)
    pieces = ["nor", "th", "sou", "go ", "east", ""]
    prompts = PROMPTS * 3
    options = [["".join(rng.choice(pieces, 3)) for _ in range(12)] for _ in prompts]
    with backbone.using(backbone.load_adapter(find_adapter(adapter))):
        expected = [
            min(row, key=lambda option: plain_loss(backbone, prompt, option))
            for prompt, row in zip(prompts, options, strict=True)
        ]
        assert decoding.choose(backbone, prompts, options, np.zeros) == expected


def test_choices_are_sampled_in_proportion(model):
    backbone = load_backbone(model)
    odds = np.exp((plain_loss(backbone, "up", "bb") - plain_loss(backbone, "up", "a")) / 3)
    chosen = LocalLLM(model, temperature=3).choose(["up"] * 500, [["a", "bb"]] * 500)
    assert chosen.count("a") / 500 == pytest.approx(odds / (1 + odds), abs=0.06)
