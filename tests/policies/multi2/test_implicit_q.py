import dataclasses

import pytest
import torch
from safetensors.torch import load_file

from hierwrap.core.errors import InputError
from hierwrap.policies.llm import LocalLLM
from hierwrap.policies.llm.backbone import load_backbone
from hierwrap.policies.llm.finetune import Settings, finetune
from hierwrap.policies.llm.sources import ADAPTER_WEIGHTS, find_adapter
from hierwrap.policies.multi2.implicit_q import (
    ImplicitQSettings,
    TextCritic,
    Transition,
    learn_implicit_q,
)
from tests.policies.llm.tiny import KINDS, tiny_model

# The prize is two right steps away, and three steps in four are wrong. The first wrong step pays a
# little, so only a value carried back from the second step shows that it is wrong.
CORRIDOR = [
    Transition("hall", "in", 0.0, "vault"),
    *[Transition("hall", "out", 0.2, None)] * 3,
    Transition("vault", "take", 1.0, None),
    *[Transition("vault", "nap", 0.0, None)] * 3,
]
SETTINGS = ImplicitQSettings(
    epochs=100,
    learning_rate=1e-2,
    critic_learning_rate=5e-3,
    discount=0.9,
    expectile=0.9,
    beta=10,
    hidden=(32,),
)
SHORT = dataclasses.replace(SETTINGS, epochs=5, save_every=2)


@pytest.fixture(scope="module", params=KINDS)
def clone(request, tmp_path_factory):
    pairs = [(step.prompt, step.action) for step in CORRIDOR]
    settings = Settings(epochs=60, learning_rate=1e-2)
    return finetune(tiny_model(request.param), pairs, tmp_path_factory.mktemp("clone"), settings)


def learn(clone, out, settings, transitions=CORRIDOR, **more):
    model = find_adapter(clone).model
    return learn_implicit_q(model, transitions, out, settings, start=clone, **more)


def test_it_beats_cloning_on_mostly_bad_behaviour(clone, tmp_path):
    assert LocalLLM(adapter=clone).batch(["hall", "vault"]) == ["out", "nap"]
    learn(clone, tmp_path, SETTINGS)
    assert LocalLLM(adapter=tmp_path).batch(["hall", "vault"]) == ["in", "take"]

    backbone = load_backbone(find_adapter(clone).model)
    critic = TextCritic(
        backbone, backbone.load_adapter(find_adapter(tmp_path / "critic")), (32,), 0
    )
    critic.heads.load_state_dict(load_file(tmp_path / "critic" / "heads.safetensors"))
    q, value = critic([backbone.tokens.pair(*pair) for pair in [("hall", "in"), ("vault", "take")]])
    # The 0.9-expectile of {1, 0, 0, 0} solves 0.9 (1 − V) = 0.1 × 3 V, so V = 0.75.
    assert value[1].item() == pytest.approx(0.75, abs=0.05)
    assert q.tolist() == pytest.approx([0.9 * 0.75, 1], abs=0.05)


def test_only_its_own_adapters_change_and_resuming_changes_nothing(clone, tmp_path):
    def interrupt(step, steps, loss):
        if step == 3:
            raise KeyboardInterrupt

    LocalLLM(adapter=clone).choose(["loads the adapter"], [["a"]])
    model = load_backbone(find_adapter(clone).model).model
    before = {name: value.clone() for name, value in model.state_dict().items()}
    with pytest.raises(KeyboardInterrupt):
        learn(clone, tmp_path / "resumed", SHORT, progress=interrupt)
    resumed, whole = (learn(clone, tmp_path / name, SHORT) for name in ("resumed", "whole"))

    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    files = [ADAPTER_WEIGHTS, f"critic/{ADAPTER_WEIGHTS}", "critic/heads.safetensors"]
    assert all((resumed / file).read_bytes() == (whole / file).read_bytes() for file in files)
    assert len({find_adapter(folder).digest for folder in (clone, whole, whole / "critic")}) == 3


def test_gradient_checkpointing_recomputes_under_the_right_adapter(clone, tmp_path):
    saving = dataclasses.replace(SHORT, gradient_checkpointing=True)
    folders = learn(clone, tmp_path / "a", SHORT), learn(clone, tmp_path / "b", saving)
    for file in ADAPTER_WEIGHTS, f"critic/{ADAPTER_WEIGHTS}":
        torch.testing.assert_close(*(load_file(folder / file) for folder in folders))


def test_a_reward_that_is_not_finite(clone, tmp_path):
    with pytest.raises(InputError, match="Transition 2 has the reward nan"):
        learn(clone, tmp_path, SHORT, [CORRIDOR[0], Transition("a", "b", float("nan"), None)])
