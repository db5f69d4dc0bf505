"""``openai:MODEL`` against a real llama.cpp server, which serves SmolLM2 on loopback."""

import json
import shutil
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import gguf
import pytest
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

import hierwrap
from hierwrap.core.errors import PlannerError
from hierwrap.policies.llm.server import ServerLLM

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
pytestmark = pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama.cpp")


def read_json(name):
    return json.loads(Path(hf_hub_download(MODEL, name)).read_text(encoding="utf-8"))


def describe_model(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def describe_tokenizer(writer):
    tokenizer = read_json("tokenizer.json")
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([3 if token in special else 1 for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_chat_template(read_json("tokenizer_config.json")["chat_template"])


def write_gguf(path):
    config = read_json("config.json")
    writer = gguf.GGUFWriter(path, "llama")
    describe_model(writer, config)
    describe_tokenizer(writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, tensor in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, not halves
            tensor = tensor.unflatten(0, (-1, 2, half_head)).transpose(1, 2).flatten(0, 2)
        values = tensor.half() if tensor.ndim == 2 else tensor.float()
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def wait_until_healthy(process, url):
    for _ in range(600):
        assert process.poll() is None
        try:
            return urllib.request.urlopen(f"{url}/health", timeout=1).close()
        except OSError:
            time.sleep(0.1)
    raise TimeoutError("llama-server did not start")


@pytest.fixture(scope="module", autouse=True)
def server(tmp_path_factory):
    path = tmp_path_factory.mktemp("llama") / "smol.gguf"
    write_gguf(path)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} --threads 1 --parallel 4 --ctx-size 2048".split()
    command = ["llama-server", "--model", path, *flags]
    with pytest.MonkeyPatch.context() as patch, subprocess.Popen(command) as process:
        try:
            patch.setenv("no_proxy", "127.0.0.1")
            patch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
            patch.delenv("OPENAI_API_KEY", raising=False)
            wait_until_healthy(process, f"http://127.0.0.1:{port}")
            yield
        finally:
            process.kill()
            path.unlink()


def test_it_answers_and_counts_tokens():
    llm = ServerLLM("smol", max_tokens=12)
    assert "Paris" in llm("What is the capital of France?")
    assert 20 < llm.tokens < 70


def test_constrained_replies_always_parse():
    env = hierwrap.batched_env("HierPassage-v0", planner="openai:smol", n_agents=3)
    assert (env.reset(seed=0)[1]["subgoal_source"] == "llm").all()
    report = env.hierarchy.report()
    assert report["calls"] > 0
    assert report["rejected"] == 0
    assert report["fallbacks"] == 0


def test_a_reply_that_reaches_max_tokens_is_rejected_with_the_setting_to_raise():
    arguments = {"n_agents": 1, "retries": 0, "fallback": "raise"}
    env = hierwrap.batched_env("HierPassage-v0", planner="openai:smol?max_tokens=2", **arguments)
    with pytest.warns(match="cut off"), pytest.raises(PlannerError, match="raise max_tokens"):
        env.reset(seed=0)


def test_a_prompt_that_is_too_long_leaves_schemas_on():
    llm = ServerLLM("smol")
    with pytest.raises(PlannerError, match="context"):
        llm.choose(["word " * 3000], [["a"]])
    assert llm.choose(["Say hello."], [["xq"]]) == ["xq"]


def test_a_cached_prompt_of_a_suspiciously_round_length_is_not_taken_for_a_cut_one():
    llm = ServerLLM("smol", max_tokens=30, extra_body={"grammar": 'root ::= "a"'})
    llm("word " * 10)
    prompt = "word " * (10 + 258 - llm.tokens)  # 256 tokens, give or take the reply's
    assert [llm(prompt), llm(prompt + "!")] == ["a", "a"]
    assert llm.tokens > 4 * 250  # each was sent twice


def test_earlier_turns_stop_words_and_other_fields_reach_the_model():
    turns = [{"role": "user", "content": "I am Ada."}, {"role": "assistant", "content": "Hello."}]
    grammar = {"grammar": 'root ::= "You are " ("Bob" | "Ada" | "Eve") "! More"'}
    llm = ServerLLM("smol", system="Be brief.", turns=turns, stop="!", seed=1, extra_body=grammar)
    assert llm("Who am I?") == "You are Ada"
