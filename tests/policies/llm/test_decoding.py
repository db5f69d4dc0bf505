"""Each fast path against transformers' own, plain way."""

import pytest
import torch

from hierwrap.policies.llm import decoding
from hierwrap.policies.llm.backbone import load_backbone
from hierwrap.policies.llm.forward import reply_losses
from hierwrap.policies.llm.sources import find_adapter

PROMPTS = ["up", "down there", "right", "a much longer prompt " * 8]


def plain_loss(backbone, prompt, reply):
    read, written = backbone.tokens.pair(prompt, reply)
    if backbone.is_causal:
        ids, labels = read + written, [-100] * len(read) + written
    else:
        ids, labels = read, written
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
            expected.append(backbone.tokens.text(output[ids.shape[1] * backbone.is_causal :]))
        assert decoding.generate(backbone, PROMPTS, lambda x: x.argmax(-1), 9) == expected


def test_scores_and_training_losses_equal_the_plain_loss(model, monkeypatch):
    monkeypatch.setattr(decoding, "_BATCH_LOGITS", 16)
    backbone = load_backbone(model)
    options = [["north", "no", ""], ["a"], ["east", "north east"], ["x", "yy"]]
    pairs = [(p, option) for p, row in zip(PROMPTS, options, strict=True) for option in row]
    expected = pytest.approx([plain_loss(backbone, *pair) for pair in pairs], rel=1e-4)
    assert (-torch.cat(decoding.score(backbone, PROMPTS, options))).tolist() == expected
    samples = [backbone.tokens.pair(*pair) for pair in pairs]
    assert reply_losses(backbone, samples).tolist() == expected


def test_scoring_reads_a_prompt_once(model):
    backbone = load_backbone(model)
    read = []
    first = (
        backbone.model.model.layers[0] if backbone.is_causal else backbone.model.encoder.block[0]
    )
    with first.register_forward_pre_hook(lambda _, args: read.append(args[0][..., 0].numel())):
        decoding.score(backbone, ["p" * 100], [list("abcdefgh")])
    assert 100 <= sum(read) < 120
