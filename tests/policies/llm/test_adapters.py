"""Adapters that PEFT saved, against PEFT's own logits."""

import json
import shutil

import huggingface_hub
import peft
import pytest
import torch
import transformers

from hierwrap.core.errors import InputError
from hierwrap.policies.llm import LocalLLM, specs
from hierwrap.policies.llm.backbone import load_backbone
from hierwrap.policies.llm.decoding import Continuation
from hierwrap.policies.llm.finetune import Settings, finetune
from hierwrap.policies.llm.training import AdapterStage, Job
from hierwrap.policies.training import run_stages
from tests.policies.llm.tiny import tiny_model, tiny_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

VARIANTS = {
    "plain": {},
    "rslora and patterns": {"use_rslora": True, "rank_pattern": {"v_proj": 2}},
    "one layer": {"layers_to_transform": 1, "alpha_pattern": {"v_proj": 3}},
    "dora": {"use_dora": True},
    "lora_bias": {"lora_bias": True},
    "biases": {"bias": "all"},
    "embeddings": {"target_modules": ["embed_tokens"]},
    "output layer": {"target_modules": ["lm_head"]},
    "tied": {"target_modules": ["embed_tokens"], "ensure_weight_tying": True},
    "modules_to_save": {"modules_to_save": ["lm_head", "norm"]},
    "trainable tokens": {"trainable_token_indices": [5, 6]},
    "replicated layers": {"layer_replication": [[0, 2], [1, 2]]},
    "parameters": {"target_modules": [], "target_parameters": ["mlp.up_proj.weight"]},
    "block-diagonal": {"use_bdlora": {"target_modules_bd_a": ["q_proj", "v_proj"], "nblocks": 2}},
    "kasa": {"kasa_config": {}},
    "velora": {"velora_config": {}},
    "monteclora": {"monteclora_config": {}},
    "pissa": {"init_lora_weights": "pissa"},
    "olora": {"init_lora_weights": "olora"},
    "orthogonal": {"init_lora_weights": "orthogonal"},
    "mica": {"init_lora_weights": "mica"},
    "nora": {"init_lora_weights": "nora"},
}
PROMPTS = [[9, 8, 5, 6, 7], [9, 8, 6]]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """A model with biases, whose embeddings are tied to its output layer."""
    config = transformers.AutoConfig.from_pretrained(
        tiny_model(), attention_bias=True, tie_word_embeddings=True
    )
    folder = tmp_path_factory.mktemp("base")
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return str(folder)


def save(base, folder, tokenizer=None, **settings):
    """Save an adapter with random weights, and return its logits in PEFT."""
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_pretrained(base)
    if tokenizer:
        model.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=16)
        tokenizer.save_pretrained(folder)
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=4, task_type="CAUSAL_LM", **settings))
    for parameter in adapted.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter) * parameter.requires_grad
    adapted.eval().save_pretrained(folder)
    return torch.stack([adapted(input_ids=torch.tensor([ids])).logits[0, -1] for ids in PROMPTS])


def logits(llm):
    backbone, name = llm._load()
    with backbone.using(name):
        return Continuation(backbone, PROMPTS).logits


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_lora_gives_pefts_logits_and_leaves_the_shared_model_alone(base, variant, tmp_path):
    bare = logits(LocalLLM(base))
    expected = save(base, tmp_path, **VARIANTS[variant])
    assert not torch.allclose(bare, expected, atol=0.01)
    for weights in ("shared", "merged"):
        actual = logits(LocalLLM(adapter=tmp_path, weights=weights))
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    assert torch.equal(logits(LocalLLM(base)), bare)


def test_an_adapter_brings_its_own_tokens_and_chat_template(base, tmp_path):
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens(["<north>"])
    tokenizer.chat_template = "{% for turn in messages %}{{ turn.content }}{% endfor %}"
    expected = save(base, tmp_path, tokenizer)
    llm = LocalLLM(adapter=tmp_path)
    torch.testing.assert_close(logits(llm), expected, atol=1e-4, rtol=1e-4)
    assert llm.count_tokens("<north>") == 1
    assert LocalLLM(base).count_tokens("<north>") > 1
    (tmp_path / "chat_template.jinja").write_text("Now: " + tokenizer.chat_template)
    assert LocalLLM(adapter=tmp_path).settings_digest != llm.settings_digest


def test_a_hub_id_names_an_adapter(base, tmp_path, monkeypatch):
    """The hub's own client reads a repository from its cache, offline."""
    repository = tmp_path / "models--someone--planner"
    commit = "a" * 40
    expected = save(base, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    for name in ("someone/planner", f"someone/planner@{commit}"):
        torch.testing.assert_close(logits(specs.lora(name)), expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(InputError, match="did not supply"):
        specs.lora("someone/other")


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"alora_invocation_tokens": [5]}, "aLoRA"),
        ({"arrow_config": {"top_k": 2}}, "Arrow"),
        ({"megatron_config": {"a": 1}}, "Megatron"),
        ({"peft_type": "PREFIX_TUNING"}, "PREFIX_TUNING"),
        ({"task_type": "SEQ_CLS"}, "SEQ_CLS"),
    ],
)
def test_what_cannot_plan_here_is_refused_by_name(adapter, change, name, tmp_path):
    config = shutil.copytree(adapter, tmp_path / "copy") / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(InputError, match=name):
        LocalLLM(adapter=config.parent)


def test_training_does_not_start_from_an_adapter_that_changes_the_backbone(base, tmp_path):
    save(base, tmp_path / "pissa", init_lora_weights="pissa")
    before = Continuation(load_backbone(base), PROMPTS).logits
    with pytest.raises(InputError, match="changes weights of its backbone"):
        finetune(base, [("a", "b")], tmp_path / "out", start=tmp_path / "pissa")
    assert torch.equal(Continuation(load_backbone(base), PROMPTS).logits, before)


def test_a_critic_that_first_ran_without_gradients_learns_under_bf16(base, tmp_path):
    critic = torch.nn.Linear(2, 1)
    state = torch.ones(2)
    before = critic.weight.clone()

    def losses(indices):
        assert not torch.is_autocast_cache_enabled()  # which hid the gradient up to torch 2.10
        with torch.no_grad():
            target = critic(state) + 1
        yield (critic(state) - target).float().square().sum()

    class TrainCritic(AdapterStage):
        def make_job(self, resources):
            return load_backbone(base), Job(
                [(list(critic.parameters()), 0.1)], [1], losses, "critic"
            )

    run_stages([TrainCritic("critic", tmp_path, Settings(epochs=1, bf16=True))])
    assert (critic.weight > before).all()
