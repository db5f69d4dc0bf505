"""A batch against each prompt alone, in one plain pass of transformers, on tiny random models."""

import numpy as np
import pytest
import torch
import transformers

from hierwrap.policies.llm import decoding, scoring
from hierwrap.policies.llm.backbone import Backbone
from hierwrap.policies.llm.forward import reply_losses
from hierwrap.policies.llm.sources import find_model
from hierwrap.policies.llm.tokens import pad
from tests.policies.llm.tiny import tiny_tokenizer

TOKENS = {"vocab_size": 103, "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 2}
SMALL = TOKENS | {"hidden_size": 32, "num_hidden_layers": 2, "initializer_range": 0.2}
HEADS = SMALL | {"num_attention_heads": 2}
PLAIN = HEADS | {"intermediate_size": 32, "num_key_value_heads": 1, "head_dim": 16}
WINDOW = PLAIN | {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}
LINEAR = PLAIN | {"layer_types": ["linear_attention", "full_attention"]}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
ARCHITECTURES = {
    "llama": PLAIN,
    "gpt2": HEADS,
    "bloom": HEADS,
    "gpt_neo": HEADS | {"attention_types": [[["global", "local"], 1]], "window_size": 5},
    "mistral": PLAIN | {"sliding_window": 5},
    "gemma3": {"text_config": WINDOW, "vision_config": VISION | {"num_attention_heads": 1}},
    "gemma4_text": WINDOW | {"vocab_size_per_layer_input": 103, "hidden_size_per_layer_input": 4},
    "llama4_text": PLAIN | {"attention_chunk_size": 5, "intermediate_size_mlp": 32},
    "qwen3_5_text": LINEAR | {"linear_key_head_dim": 4, "linear_value_head_dim": 4},
    "lfm2": PLAIN | {"layer_types": ["conv", "full_attention"]},
    "granitemoehybrid": LINEAR | {"mamba_n_heads": 4, "mamba_d_state": 4, "mamba_chunk_size": 8},
    "mamba": SMALL,
    "rwkv": SMALL,
    "recurrent_gemma": PLAIN | {"block_types": ["recurrent", "attention"], "lru_width": 32},
    "t5": HEADS | {"d_ff": 32, "decoder_start_token_id": 0},
    "t5gemma": TOKENS | {"encoder": WINDOW, "decoder": WINDOW},
}
PROMPTS = [f"You see {text}" for text in ("a", "a wall", "a door", "the long way round, far off")]
OPTIONS = ["north", "northeast", "no", "south"]


@pytest.fixture(scope="module", params=ARCHITECTURES)
def backbone(request, tmp_path_factory):
    config = transformers.AutoConfig.for_model(request.param, **ARCHITECTURES[request.param])
    kind = "Seq2SeqLM" if config.is_encoder_decoder else "CausalLM"
    folder = tmp_path_factory.mktemp(request.param)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        getattr(transformers, f"AutoModelFor{kind}").from_config(config).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return Backbone(find_model(str(folder)), torch.device("cpu"))


def alone(backbone, prompt, reply):
    """Return the logits before each token of a reply, and after its last."""
    if backbone.is_causal:
        inputs = {"input_ids": torch.tensor([prompt + reply])}
    else:
        written = torch.tensor([[backbone.tokens.start, *reply]])
        inputs = {"input_ids": torch.tensor([prompt]), "decoder_input_ids": written}
    return backbone.model(**inputs, use_cache=False).logits[0, -len(reply) - 1 :]


def test_a_reading_has_the_scores_and_the_states_of_each_reply_alone(backbone):
    prompts = [backbone.tokens.prompt(prompt) for prompt in PROMPTS]
    replies = [backbone.tokens.reply(option) for option in OPTIONS]
    readings = scoring.read(backbone, prompts, [replies] * len(prompts))
    given = []
    output_layer = backbone.model.get_output_embeddings()
    for prompt, reading in zip(prompts, readings, strict=True):
        for index, reply in enumerate(replies):
            with output_layer.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0])):
                log_probs = alone(backbone, prompt, reply[:-1]).log_softmax(-1)
            expected = log_probs[range(len(reply)), reply].sum()
            assert reading.log_probs[index].item() == pytest.approx(expected.item(), abs=1e-3)
            prefixes = reading.tokens[reading.tokens[:, 0] == index, 1]
            assert torch.allclose(reading.states[prefixes], given[-1][0, -len(reply) :], atol=1e-3)


def test_replies_that_share_a_prompt_have_the_gradient_of_separate_samples(backbone):
    prompt = backbone.tokens.prompt(PROMPTS[1])
    replies = [backbone.tokens.reply(option) for option in OPTIONS]
    weights = backbone.model.get_input_embeddings().weight.requires_grad_()
    (shared,) = scoring.reply_log_probs(backbone, [prompt], [replies])
    separate = -reply_losses(backbone, [(prompt, reply) for reply in replies])
    gradients = [torch.autograd.grad(scores.sum(), weights)[0] for scores in (shared, separate)]
    weights.requires_grad_(False)
    assert torch.allclose(*gradients, atol=1e-3 * gradients[1].abs().max().item())


def test_a_batch_gives_the_logits_of_each_prompt_alone(backbone):
    prompts = [backbone.tokens.prompt(prompt) for prompt in PROMPTS]
    reply = backbone.tokens.reply("northeast")
    groups = list(backbone.batching.groups(prompts))
    assert max(map(len, groups)) > 1
    for group in groups:
        read = decoding.Continuation(backbone, [prompts[i] for i in group])
        rows = [0, *range(len(group))]
        read.branch(rows[::-1]).extend(pad([reply[::-1]] * len(rows), "cpu")[0])
        branch = read.branch(rows)
        logits = [branch.logits[:, None], branch.extend(pad([reply] * len(rows), "cpu")[0])]
        expected = torch.stack([alone(backbone, prompts[group[row]], reply) for row in rows])
        torch.testing.assert_close(torch.cat(logits, dim=1), expected, atol=2e-4, rtol=1e-4)


def test_a_batch_chooses_writes_and_learns_as_each_prompt_alone(backbone):
    samples = [backbone.tokens.pair(prompt, option) for prompt in PROMPTS for option in OPTIONS]
    losses = [
        torch.nn.functional.cross_entropy(alone(backbone, p, r[:-1]), torch.tensor(r)) * len(r)
        for p, r in samples
    ]
    torch.testing.assert_close(
        reply_losses(backbone, samples), torch.stack(losses), atol=0, rtol=1e-4
    )
    best = [OPTIONS[i] for i in torch.stack(losses).view(len(PROMPTS), -1).argmin(dim=1)]
    assert decoding.choose(backbone, PROMPTS, [OPTIONS] * len(PROMPTS), np.zeros) == best
    written = [decoding.generate(backbone, [prompt], np.zeros, 3)[0] for prompt in PROMPTS]
    assert decoding.generate(backbone, PROMPTS, np.zeros, 3) == written
