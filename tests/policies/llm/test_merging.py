"""Merged and quantised weights, and the options of a spec that ask for them."""

import contextlib

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hierwrap.core.errors import InputError
from hierwrap.policies.llm import LocalLLM, specs
from hierwrap.policies.llm.backbone import load_backbone, private_backbone
from hierwrap.policies.llm.forward import reply_losses
from hierwrap.policies.llm.sources import find_adapter, find_model


def test_merged_weights_give_the_adapters_losses_and_leave_the_backbone_alone(model, adapter):
    shared = load_backbone(model)
    source = find_adapter(adapter)
    samples = [shared.tokens.pair("up", "north"), shared.tokens.pair("up", "elsewhere")]
    bare = reply_losses(shared, samples)
    merged = private_backbone(find_model(model), source, "cpu", "float32", "merged")
    with shared.using(shared.load_adapter(source)):
        plain = reply_losses(shared, samples)
    torch.testing.assert_close(reply_losses(merged, samples), plain, rtol=1e-3, atol=1e-3)
    assert torch.equal(reply_losses(shared, samples), bare)
    assert not torch.allclose(bare, plain)


def test_the_shipped_planner_in_eight_bits_answers_alike_under_another_fingerprint():
    plain = specs.lora("navigation-v1")
    rounded = specs.lora("navigation-v1?weights=int8")
    ways = ["north", "southwest", "east"]
    prompts = [f"The goal is {way}. Blocked: nothing. Where to?" for way in ways]
    assert plain.choose(prompts, [ways] * 3) == ways
    assert rounded.choose(prompts, [ways] * 3) == ways
    assert rounded.fingerprint == f"{plain.fingerprint}+int8"
    assert "quantized" in type(rounded._load()[0].model.lm_head).__module__


def test_a_spec_takes_options():
    llm = specs.hf("a/b?Temperature=0.7&max_tokens=9")
    assert llm.model == "a/b"
    assert llm.temperature == 0.7
    assert llm.max_tokens == 9


def test_a_misspelt_option_or_value_names_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'weights'"):
        specs.hf("a/b?weight=int8")
    with pytest.raises(InputError, match="Did you mean 'int8'"):
        specs.hf("a/b?weights=int4")


@given(st.lists(st.sampled_from(["a", "?", "&", "=", "seed", "temperature", "-1", "nan", " "])))
def test_any_spec_is_read_or_refused(pieces):
    with contextlib.suppress(InputError):
        assert isinstance(specs.hf("".join(pieces)), LocalLLM)
