"""The planner specs. ``rule`` and ``none`` need no entry: every environment has its own."""

from hierwrap.core.specs import Spec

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
        "a shipped adapter's name, or a PEFT folder",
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
        "random", "hierwrap.policies.planners.random:RandomPlanner", "any available subgoal"
    ),
}
