"""The planner specs. ``rule`` and ``none`` need no entry: every environment has its own."""

from hierwrap.core.errors import InputError, quote
from hierwrap.core.functions import check_function
from hierwrap.core.llm import LLM
from hierwrap.core.parts import Planner
from hierwrap.core.specs import SPECS, Spec

PLANNERS = {
    "hf": Spec(
        "hf:MODEL[@REVISION]",
        "hierwrap.policies.llm.specs:hf",
        "a local Hugging Face model, zero-shot",
        is_llm=True,
    ),
    "lora": Spec(
        "lora:ADAPTER",
        "hierwrap.policies.llm.specs:lora",
        "a shipped adapter's name, a PEFT folder or a hub id",
        is_llm=True,
    ),
    "openai": Spec(
        "openai:MODEL",
        "hierwrap.policies.llm.specs:openai",
        "a model on a server that speaks OpenAI's protocol",
        is_llm=True,
    ),
    "falcon": Spec(
        "falcon:PATH",
        "hierwrap.policies.planners.falcon:load_planner",
        "a FALCON controller, from 'hierwrap falcon'",
    ),
    "random": Spec(
        "random", "hierwrap.policies.planners.controls:RandomPlanner", "any available subgoal"
    ),
    "first": Spec("first", "hierwrap.policies.planners.controls:FirstPlanner", "the first option"),
    "table": Spec(
        "table[:FOLDER]",
        "hierwrap.policies.planners.controls:TablePlanner",
        "a lookup table over prompts, which --tune-planner fills",
    ),
}


def register_planner(name: str, planner: LLM | Planner, *, summary: str = "") -> None:
    """Make a name into a planner spec, for configs and the command line.

    Args:
        name: Letters, digits, hyphens and underscores, in any case.
        planner: A ``str -> str`` callable, or a Planner.
        summary: One line for ``hierwrap list``.
    """
    is_word = isinstance(name, str) and name.replace("-", "_").isidentifier()
    if not is_word or name.lower() in (*PLANNERS, "rule", "none"):
        raise InputError(f"{quote(name)} cannot name a planner. Choose a word that is not taken.")
    if is_llm := not hasattr(planner, "plan"):
        check_function("planner", planner)
    SPECS[name.lower()] = Spec(name, lambda _: planner, summary, is_llm)
