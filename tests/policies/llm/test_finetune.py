import dataclasses
import json
import shutil
import signal

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file

from hierwrap.core.errors import HierwrapError, InputError
from hierwrap.policies.llm import LocalLLM
from hierwrap.policies.llm import finetune as module
from hierwrap.policies.llm.backbone import load_backbone
from hierwrap.policies.llm.finetune import Settings, finetune, trainable_adapter
from hierwrap.policies.llm.forward import reply_losses
from hierwrap.policies.llm.sources import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from hierwrap.policies.storage import read_safetensors
from tests.policies.llm.tiny import CONTEXT

SHORT = Settings(epochs=4, batch_size=2, save_every=2)


def weights(folder):
    return load_file(folder / ADAPTER_WEIGHTS)


def test_it_learns_the_replies(adapter, lessons):
    prompts, replies = zip(*lessons, strict=True)
    assert LocalLLM(adapter=adapter).batch(prompts) == list(replies)
    assert LocalLLM(adapter=adapter).choose(prompts, [replies] * 3) == list(replies)


def test_peft_itself_loads_the_folder(model, adapter):
    backbone = load_backbone(model)
    auto = "AutoModelForCausalLM" if backbone.is_causal else "AutoModelForSeq2SeqLM"
    loaded = peft.PeftModel.from_pretrained(
        getattr(transformers, auto).from_pretrained(model), adapter
    )
    output = loaded.generate(
        input_ids=torch.tensor([backbone.tokens.prompt("up")]), max_new_tokens=5
    )
    assert backbone.tokens.text(output[0]).endswith("north")


def test_the_folder_pins_the_revision(lessons, tmp_path):
    finetune("google/flan-t5-small", lessons, tmp_path, Settings(epochs=1, modules=("q",)))
    config = json.loads((tmp_path / ADAPTER_CONFIG).read_text())
    assert config["base_model_name_or_path"] == "google/flan-t5-small"
    assert len(config["revision"]) == 40


def crash():
    raise KeyboardInterrupt


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(("stop", "left"), [(crash, [3, 4, 5, 6]), (press_ctrl_c, [4, 5, 6])])
def test_resuming_gives_the_uninterrupted_result(model, lessons, tmp_path, stop, left):
    def interrupt(step, steps, loss):
        if step == 3:
            stop()

    with pytest.raises(KeyboardInterrupt):
        finetune(model, lessons, tmp_path / "a", SHORT, progress=interrupt)
    steps = []
    finetune(model, lessons, tmp_path / "a", SHORT, progress=lambda step, *_: steps.append(step))
    assert steps == left
    whole = weights(finetune(model, lessons, tmp_path / "b", SHORT))
    torch.testing.assert_close(weights(tmp_path / "a"), whole, rtol=0, atol=0)
    with pytest.raises(InputError, match="model, data and settings"):
        finetune(model, lessons[:2], tmp_path / "a", SHORT)


@pytest.mark.parametrize(
    ("change", "same"),
    [
        ({"pass_tokens": 1}, True),
        ({"gradient_checkpointing": True}, True),
        ({"seed": 1}, False),
        ({"bf16": True}, False),
    ],
)
def test_which_settings_change_the_losses(model, lessons, tmp_path, change, same):
    def losses(folder, settings):
        seen = []
        finetune(model, lessons, folder, settings, progress=lambda *state: seen.append(state[2]))
        return seen

    plain = losses(tmp_path / "a", SHORT)
    changed = losses(tmp_path / "b", dataclasses.replace(SHORT, **change))
    assert (changed == pytest.approx(plain, rel=1e-5)) == same


def test_training_changes_no_other_weights(model, adapter, lessons, tmp_path):
    LocalLLM(adapter=adapter)("up")
    backbone = load_backbone(model)
    before = {name: value.clone() for name, value in backbone.model.state_dict().items()}
    random_state = torch.get_rng_state()
    finetune(model, [("up", "west")], tmp_path, SHORT, start=adapter)
    torch.testing.assert_close(backbone.model.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)
    old, new = weights(adapter), weights(tmp_path)
    assert 0 < max((old[name] - new[name]).abs().max() for name in old) < 0.01


@pytest.mark.parametrize("inside", [True, False])
def test_a_planner_call_between_forward_and_backward(model, adapter, inside):
    backbone = load_backbone(model)
    planner = LocalLLM(adapter=adapter, temperature=1e-9)

    def gradients(between):
        with trainable_adapter(backbone, SHORT, None) as name:
            parameters = backbone.unfreeze(name)
            with backbone.using(name):
                loss = reply_losses(backbone, [backbone.tokens.pair("a", "b")]).sum()
                if inside:
                    between()
            if not inside:
                between()
            loss.backward()
            return [parameter.grad for parameter in parameters]

    torch.testing.assert_close(gradients(lambda: planner("up")), gradients(lambda: None))


def test_a_loss_that_is_not_finite_keeps_the_checkpoint(model, lessons, tmp_path, monkeypatch):
    def spoil(step, steps, loss):
        if step == 3:
            monkeypatch.setattr(module, "reply_losses", lambda *args: reply_losses(*args) / 0)

    with pytest.raises(HierwrapError, match="not finite at step 4"):
        finetune(model, lessons, tmp_path, SHORT, progress=spoil)
    monkeypatch.undo()
    finished = weights(finetune(model, lessons, tmp_path, SHORT))
    assert all(value.isfinite().all() for value in finished.values())


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([], "nothing to learn"),
        ([("a", "b"), "ab"], "Pair 2 is not"),
        ([("a", None)], "Pair 1 is not"),
        ([("a", "b"), ("a", "b" * CONTEXT)], "Pair 2: .* context holds"),
    ],
)
def test_bad_pairs(model, pairs, message, tmp_path):
    with pytest.raises(InputError, match=message):
        finetune(model, pairs, tmp_path)


@pytest.mark.parametrize(
    "bad", [{"epochs": 0}, {"rank": 1.5}, {"learning_rate": "1"}, {"warmup": 1}]
)
def test_bad_settings(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        Settings(**bad)


def test_an_adapter_from_elsewhere_is_not_overwritten(model, adapter, lessons, tmp_path):
    theirs = shutil.copytree(adapter, tmp_path / "theirs", ignore=shutil.ignore_patterns("check*"))
    with pytest.raises(InputError, match="holds an adapter"):
        finetune(model, lessons, theirs, SHORT)
    torch.testing.assert_close(weights(theirs), weights(adapter), rtol=0, atol=0)


def test_two_jobs_cannot_share_a_folder(model, lessons, tmp_path):
    with pytest.raises(InputError, match="Another job is using"):
        finetune(model, lessons, tmp_path, progress=lambda *_: finetune(model, lessons, tmp_path))


def test_dropout_changes_training_and_resumes_exactly(model, lessons, tmp_path):
    def interrupt(step, steps, loss):
        if step == 3:
            raise KeyboardInterrupt

    dropping = dataclasses.replace(SHORT, dropout=0.3)
    with pytest.raises(KeyboardInterrupt):
        finetune(model, lessons, tmp_path / "resumed", dropping, progress=interrupt)
    resumed, whole, plain = (
        weights(finetune(model, lessons, tmp_path / name, settings))
        for name, settings in {"resumed": dropping, "whole": dropping, "plain": SHORT}.items()
    )
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    assert not any(torch.equal(whole[key], plain[key]) for key in whole)


@pytest.mark.parametrize("dtype", ["bfloat16", "fastest"])
def test_an_adapter_learns_over_half_size_weights(model, lessons, tmp_path, dtype):
    settings, losses = Settings(epochs=8, learning_rate=0.01, dtype=dtype), []
    finetune(model, lessons, tmp_path, settings, progress=lambda *step: losses.append(step[2]))
    assert losses[-1] < 0.9 * losses[0]
    assert settings.backbone(model).model.dtype == torch.bfloat16 or dtype == "fastest"
    stored = read_safetensors(tmp_path / "adapter_model.safetensors")[0]
    assert {values.dtype for values in stored.values()} == {torch.float32}
