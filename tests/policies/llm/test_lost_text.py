"""Text that a tokenizer or a chat template loses is refused where the loss changes an outcome."""

import shutil
from pathlib import Path

import gymnasium as gym
import pytest

import hierwrap
from hierwrap.core.errors import InputError, PlannerError
from hierwrap.core.llm import Garbled
from hierwrap.policies.llm.backbone import load_backbone
from hierwrap.policies.llm.decoding import _as_reply
from hierwrap.policies.llm.finetune import Settings, encode_pairs, finetune
from hierwrap.policies.llm.local import LocalLLM
from tests.policies.llm.tiny import tiny_model

FLAN = "google/flan-t5-small"


@pytest.mark.parametrize("reply", ["speed < 3", "get {key}", "up\ndown", "stop</s> here", "向左"])
def test_a_reply_that_the_model_could_not_write_is_refused_before_training(reply, tmp_path):
    with pytest.raises(InputError, match=r"Pair 2: .*cannot write"):
        finetune(FLAN, [("a", "fine"), ("b", reply)], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_loss_that_changes_nothing_is_accepted():
    pairs = [("a {b}\nc", " pour  it [done]"), ("x < 1", "same"), ("x { 1", "same")]
    assert len(encode_pairs(load_backbone(FLAN), pairs)) == 3


@pytest.mark.parametrize("prompts", [("go ^", "go <"), ("a b\nc", "a\nb c"), ("左", "右")])
def test_prompts_that_become_the_same_cannot_be_taught_different_replies(prompts, tmp_path):
    with pytest.raises(InputError, match="cannot tell two prompts"):
        finetune(FLAN, zip(prompts, ["up", "left"], strict=True), tmp_path)


def test_options_that_become_the_same_are_refused():
    with pytest.raises(InputError, match=r"two options apart: 'go <' and 'go \^'"):
        LocalLLM(FLAN).choose(["Where?"], [["go <", "go ^"]])


def test_prompts_that_become_the_same_are_refused_when_the_second_is_asked():
    llm = LocalLLM(FLAN)
    llm.choose(["You face <."], [["left", "up"]])
    with pytest.raises(InputError, match="two prompts apart"):
        llm.choose(["You face ^."], [["left", "up"]])


def test_an_option_that_cannot_be_spelt_can_still_be_taught_and_chosen(tmp_path):
    model = tiny_model("causal")  # whose tokenizer drops all but ASCII
    options = ["x ≤ 3", "x > 3"]
    settings = Settings(epochs=60, learning_rate=1e-2)
    finetune(model, zip("ab", options, strict=True), tmp_path, settings, options=[options])
    assert LocalLLM(adapter=tmp_path).choose(["a", "b"], [options] * 2) == options


def test_a_written_unknown_token_does_not_pass_as_a_subgoal():
    tokens = load_backbone(FLAN).tokens
    reply = _as_reply(tokens, tokens.reply("speed < 3")[:-1], limit=150)
    assert isinstance(reply, Garbled)
    env = hierwrap.SubgoalWrapper(
        gym.make("CartPole-v1"), lambda _: reply, describe=lambda *_: "A pole.", fallback="raise"
    )
    with pytest.raises(PlannerError, match="cannot write"):
        env.reset(seed=0)


def test_a_chat_template_that_drops_a_turn_is_refused(tmp_path):
    folder = Path(shutil.copytree(tiny_model("causal"), tmp_path / "model"))
    template = folder / "chat_template.jinja"
    template.write_text(
        template.read_text().replace("in messages", "in messages if turn.role != 'system'")
    )
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Up?"}]
    with pytest.raises(InputError, match="leaves out a 'system' turn"):
        LocalLLM(str(folder)).chat([turns])
