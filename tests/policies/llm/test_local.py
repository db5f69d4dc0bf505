import copy
import json
import multiprocessing
import pickle
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from cachetools import LRUCache

from hierwrap.core.errors import InputError, MissingDependencyError
from hierwrap.core.llm import ChatLLM, CutOff, TokenizingLLM
from hierwrap.policies.llm import LocalLLM, caching, sources, specs
from hierwrap.policies.llm.backbone import load_backbone
from hierwrap.policies.llm.tokens import Tokens
from tests.policies.llm.tiny import CONTEXT, tiny_model, tiny_tokenizer


@pytest.mark.parametrize("name", ["google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_real_model_answers_quietly(name, capfd):
    llm = LocalLLM(name, max_tokens=10)
    question = "Which of these is an animal: a stone or a dog?"
    assert "dog" in llm(question)
    assert llm.choose([question], [["It is a spoon.", "It is a dog."]]) == ["It is a dog."]
    assert len(llm.fingerprint.removeprefix(f"{name}@")) == 40
    assert capfd.readouterr() == ("", "")


def test_a_spec_imports_no_torch():
    code = (
        "import sys; from hierwrap.policies.llm import specs; specs.hf('a/b');"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_adapters_and_the_bare_model_share_one_backbone(model, adapter):
    def bare():
        return LocalLLM(model, temperature=1e-9, max_tokens=8)("up")

    caching._memory.cache_clear()  # so that the adapter has to be loaded
    before = bare()
    assert before != "north"
    assert specs.lora(str(adapter))("up") == "north"
    assert bare() == before
    assert any("lora_A" in name for name, _ in load_backbone(model).model.named_parameters())
    assert specs.lora(str(adapter)).fingerprint != specs.hf(model).fingerprint


def test_equal_prompts_reach_the_model_once_per_process(model):
    first = LocalLLM(model, max_tokens=3)
    second = LocalLLM(model, max_tokens=3)
    replies = first.batch(["cached a", "cached b", "cached a"])
    assert first.cache_hits == 1
    assert replies[0] == replies[2]
    assert second("cached b") == replies[1]
    assert second.cache_hits == 1
    assert second.choose(["cached b"], [["x"]]) == ["x"]
    assert second.batch([]) == []


def test_the_cache_forgets_the_least_recently_used(monkeypatch):
    memory = LRUCache(2)
    llm = LocalLLM(tiny_model(), max_tokens=1)
    monkeypatch.setattr(caching, "_memory", lambda cache_key, disk: memory)

    def hits(prompts):
        llm.cache_hits = 0
        assert len(llm.batch(list(prompts))) == len(prompts)
        return llm.cache_hits

    assert [hits(prompts) for prompts in ["ab", "a", "c", "a", "b", "wxyz"]] == [0, 1, 0, 1, 0, 0]


def test_sampling_is_seeded_and_never_cached(model):
    def sample(seed):
        return LocalLLM(model, temperature=5, max_tokens=6, seed=seed).batch(["a"] * 4)

    assert sample(0) == sample(0)
    assert sample(0) != sample(1)
    assert len(set(sample(0))) > 1


def test_copies_hold_no_weights(adapter):
    llm = LocalLLM(adapter=adapter)
    llm("up")
    assert len(pickle.dumps(llm)) < 2000
    assert pickle.loads(pickle.dumps(llm))("right") == "go east"
    assert copy.deepcopy(llm)("right") == "go east"


def test_global_random_state_is_untouched(model, adapter, tmp_path):
    def state():
        return pickle.dumps(
            (random.getstate(), np.random.get_state(), torch.get_rng_state().numpy())
        )

    unloaded = shutil.copytree(model, tmp_path / "model")
    before = state()
    LocalLLM(str(unloaded), adapter, temperature=1, max_tokens=4)("up")
    assert state() == before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_hang():
    llm = LocalLLM(tiny_model(width=256), max_tokens=2)
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    child = multiprocessing.get_context("fork").Process(target=llm, args=("child " * 50,))
    try:
        llm("parent " * 50)
        child.start()
        child.join(60)
        assert child.exitcode == 0
    finally:
        child.kill()
        torch.set_num_threads(threads)


def test_a_conversation_is_read_whole_and_counted(model):
    llm = LocalLLM(model, max_tokens=4)
    assert isinstance(llm, ChatLLM)
    assert isinstance(llm, TokenizingLLM)
    turns = [{"role": role, "content": "count"} for role in ("user", "assistant", "user")]
    assert llm.chat([turns], [["ab"]]) == ["ab"]
    assert llm.tokens_used == llm.count_tokens(turns) + 3  # two letters and the end token
    assert llm.count_tokens(turns) > llm.count_tokens("count") + 10
    assert llm.chat([turns[:1]]) == [llm("count")]
    assert llm.cache_hits == 1
    assert llm.context_length == CONTEXT
    assert not hasattr(llm, "tokens")
    with pytest.raises(InputError, match="list of messages"):
        llm.chat(turns)


def test_a_reply_that_reaches_max_tokens_is_marked(adapter):
    reply = LocalLLM(adapter=adapter, max_tokens=3)("up")
    assert reply == "nor"
    assert type(reply) is CutOff


def test_a_reply_that_ends_just_within_max_tokens_is_not_marked(adapter):
    reply = LocalLLM(adapter=adapter, max_tokens=6)("up")
    assert reply == "north"
    assert type(reply) is str


@pytest.mark.parametrize(
    ("opening", "finished", "expected"),
    [
        ("{{ strftime_now('%Y') }}", "", "2024"),
        ("{{ '<think>' if enable_thinking is not false else 'no' }}", "", "no"),
        ("<think>", "", "<think>\n</think>\n\n"),
        ("", "[final]", "[final]"),
        ("", " ", ""),
    ],
)
def test_a_chat_template_neither_writes_todays_date_nor_starts_to_think(
    opening, finished, expected
):
    tokenizer = tiny_tokenizer()
    model = load_backbone(tiny_model()).model
    tokenizer.chat_template = (
        "u:{{ messages[0].content }}a:{% if add_generation_prompt %}"
        + f"{opening}{{% else %}}{finished}"
        + "{{ messages[1].content }}<end>{% endif %}"
    )
    tokens = Tokens(tokenizer, model.config, model.generation_config)
    assert tokenizer.decode(tokens.prompt("up")) == f"u:upa:{expected}"


def test_a_dtype_sets_the_weights_and_the_fingerprint(adapter):
    plain = specs.lora(str(adapter))
    half = specs.lora(f"{adapter}?dtype=bfloat16")
    assert half("up") == "north"
    assert half.choose(["up"], [["south", "north"]]) == ["north"]
    assert half._load()[0].model.get_output_embeddings().weight.dtype == torch.bfloat16
    assert half.fingerprint == f"{plain.fingerprint}+bfloat16"


def test_every_decoding_setting_changes_the_settings_digest(model):
    queries = "", "max_tokens=9", "temperature=1", "temperature=1&seed=1", "votes=3", "dtype=auto"
    digests = {specs.hf(f"{model}?weights=shared&{query}").settings_digest for query in queries}
    assert len(digests) == len(queries)


def test_a_prompt_longer_than_the_context(model):
    with pytest.raises(InputError, match=f"context holds {CONTEXT}"):
        LocalLLM(model)("x" * (CONTEXT + 1))


@pytest.mark.parametrize("name", ["no such model", "./missing/folder/here"])
def test_an_unknown_model(name):
    with pytest.raises(InputError, match="Cannot find the model"):
        specs.hf(name)("hello")


def test_an_unknown_adapter_names_the_nearest(monkeypatch, tmp_path):
    monkeypatch.setattr(sources, "shipped_adapters", lambda: {"navigation-v1": tmp_path})
    with pytest.raises(InputError, match="Did you mean 'navigation-v1'"):
        specs.lora("navigation")
    with pytest.raises(InputError, match="not a PEFT folder"):
        specs.lora("navigation-v1")


@pytest.mark.parametrize("kind", ["causal", "encoder-decoder"])
def test_an_adapter_for_another_backbone(adapter, kind):
    other = tiny_model(kind, width=16)
    for _ in range(2):
        with pytest.raises(InputError, match="does not fit"):
            LocalLLM(other, adapter)("up")
    assert isinstance(LocalLLM(other, max_tokens=2)("up"), str)


def test_damaged_adapters(adapter, tmp_path):
    folder = shutil.copytree(adapter, tmp_path / "copy")
    config = folder / sources.ADAPTER_CONFIG
    settings = json.loads(config.read_text())
    config.write_text("\ufeff" + json.dumps(settings, indent=1) + "\n\n", "utf-8", newline="\r\n")
    assert LocalLLM(adapter=folder)("up") == "north"
    (folder / sources.ADAPTER_WEIGHTS).write_bytes(b"cut off")
    with pytest.raises(InputError, match="is damaged"):
        LocalLLM(adapter=folder)("up")
    config.write_text("{")
    with pytest.raises(InputError, match="not valid JSON"):
        LocalLLM(adapter=folder)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: specs.hf(""),
        lambda: specs.lora(""),
        lambda: LocalLLM(),
        lambda: LocalLLM("a/b", temperature=-1),
        lambda: LocalLLM("a/b").batch("one string"),
        lambda: LocalLLM("a/b")(None),
        lambda: LocalLLM("a/b").choose(["a"], [[]]),
        lambda: LocalLLM("a/b").choose(["a", "b"], [["x"]]),
    ],
)
def test_bad_arguments(misuse):
    with pytest.raises(InputError):
        misuse()


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(MissingDependencyError, match=r"\[llm\]"):
        specs.hf("a/b")


def test_the_likeliest_replies_come_in_the_order_of_their_probabilities():
    llm = LocalLLM("google/flan-t5-small", max_tokens=6)
    prompt = "Name a colour."
    replies = llm.likeliest_replies(prompt, 4)
    probabilities = llm.option_probabilities(prompt, replies)
    assert len(replies) >= 3
    assert probabilities == sorted(probabilities, reverse=True)
