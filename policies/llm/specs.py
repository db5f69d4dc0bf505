"""The planner specs that name a language model. Each takes the text after the colon."""

from hierwrap.core.errors import InputError
from hierwrap.policies.llm.local import LocalLLM


def hf(argument: str) -> LocalLLM:
    """Return the model of ``hf:MODEL[@REVISION]``, a hub name or a folder."""
    if not argument.strip():
        raise InputError("'hf:' needs a model, as in 'hf:google/flan-t5-small'.")
    return LocalLLM(argument)


def lora(argument: str) -> LocalLLM:
    """Return the model of ``lora:ADAPTER``, a PEFT folder or the name of a shipped adapter."""
    if not argument.strip():
        raise InputError("'lora:' needs a PEFT folder or the name of a shipped adapter.")
    return LocalLLM(adapter=argument)
