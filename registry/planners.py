"""The planner specs, by the text before their colon.

Each `Spec` gives the spec's form, the ``"module:function"`` that builds the planner, and a line for
``hierwrap list``. Two specs need no entry: ``rule`` stands for the environment's scripted planner,
and ``none`` for no planner.
"""

from hierwrap.core.abilities import implements
from hierwrap.core.functions import check_function
from hierwrap.core.llm import LLM
from hierwrap.core.parts import Planner
from hierwrap.core.specs import SPECS, Spec
from hierwrap.registry.names import check_new_name
from hierwrap.registry.origins import note_origin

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
    "tuned": Spec(
        "tuned:FOLDER",
        "hierwrap.registry.planner_learners:load_tuned_planner",
        "what a registered planner learner has learnt, in a run's folder 'planner'",
    ),
}


def register_planner(name: str, planner: LLM | Planner, *, summary: str = "") -> None:
    """Make a name into a planner spec, for configs and the command line.

    Args:
        name: Letters, digits, hyphens and underscores, in any case.
        planner: A ``str -> str`` callable, or a Planner.
        summary: One line for ``hierwrap list``.

    >>> register_planner("always-left", lambda prompt: "left")
    >>> SPECS.pop("always-left").is_llm
    True
    """
    check_new_name("a planner", name, [*PLANNERS, "rule", "none"])
    is_llm = not implements(planner, Planner)
    if is_llm:
        check_function("planner", planner)
    # An entry point is given the spec's argument or a translator. A finished planner needs neither.
    SPECS[name.lower()] = Spec(name, entry_point=lambda _: planner, summary=summary, is_llm=is_llm)
    note_origin("planner", name)
