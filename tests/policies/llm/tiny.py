"""Tiny, randomly initialised models of both kinds, with the real models' architectures."""

import functools
import string
import tempfile
from pathlib import Path

import tokenizers
import torch
import transformers

KINDS = ["causal", "encoder-decoder"]
CONTEXT = 2048
_FOLDER = tempfile.TemporaryDirectory()
_CHAT = (
    "{% for turn in messages %}{{ turn.role[0] }}:{{ turn.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}a:{% endif %}"
)


def tiny_tokenizer():
    """One token per character."""
    vocabulary = {token: i for i, token in enumerate(["<pad>", "</s>", "<end>", *string.printable])}
    core = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    core.decoder = tokenizers.decoders.Fuse()
    core.add_special_tokens(["<pad>", "</s>", "<end>"])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token="<pad>",
        eos_token="</s>",
        chat_template=_CHAT,
        model_max_length=CONTEXT,
    )


@functools.cache
def tiny_model(kind="causal", width=32):
    """Return the folder of a model, which is written once per process."""
    tokenizer = tiny_tokenizer()
    shared = {"vocab_size": len(tokenizer), "pad_token_id": 0, "eos_token_id": 1}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        if kind == "causal":
            config = transformers.LlamaConfig(
                hidden_size=width,
                intermediate_size=2 * width,
                num_hidden_layers=2,
                num_attention_heads=2,
                max_position_embeddings=CONTEXT,
                initializer_range=0.2,
                **shared,
            )
            model = transformers.LlamaForCausalLM(config)
        else:
            config = transformers.T5Config(
                d_model=width,
                d_ff=2 * width,
                d_kv=width // 2,
                num_layers=1,
                num_heads=2,
                decoder_start_token_id=0,
                tie_word_embeddings=False,
                **shared,
            )
            model = transformers.T5ForConditionalGeneration(config)
    folder = Path(_FOLDER.name) / f"{kind}-{width}"
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
