"""``HierScienceWorld-v0``: the flat environment and its parts, put together."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from hierwrap.core.assembly import assemble
from hierwrap.core.errors import check_arguments, check_choice
from hierwrap.core.schedule import Schedule
from hierwrap.core.specs import PlannerLike
from hierwrap.envs.scienceworld import options, reward
from hierwrap.envs.scienceworld.flat import ScienceWorld
from hierwrap.envs.scienceworld.rule import RulePlanner
from hierwrap.envs.scienceworld.translator import PromptWriter, ScienceWorldTranslator
from hierwrap.wrappers.discrete_actions import DiscreteActions
from hierwrap.wrappers.raw_text import RAW_PROMPTS, RawTranslator, RecordTranscript
from hierwrap.wrappers.single import SubgoalWrapper
from hierwrap.wrappers.text_vectors import Encoder, TextToVector, VectorChannel, make_encoder


def make(
    *,
    task: str | Sequence[str] = "find-plant",
    split: str = "train",
    simplifications: str | Sequence[str] = (),
    planner: PlannerLike = "lora:scienceworld-v1",
    prompt: str | PromptWriter | None = None,
    constrain: bool | None = None,
    queue: bool = False,
    replan_every: int | None = 12,
    max_steps: int | None = 100,
    max_moves: int | None = None,
    encoder: str | Encoder | None = None,
    actions: str = "text",
    max_actions: int = 192,
    timeout: float = 60.0,
    render_mode: str | None = None,
    **parts: Any,
) -> SubgoalWrapper:
    """Return ScienceWorld with a planner's subgoal in every observation.

    Args:
        prompt: ``"short"`` (the default for local models), ``"full"``, a function, or a
            raw view such as ``"raw"``, under which only ``[done]`` and time end a subgoal.
        constrain: Whether the model picks among subgoals formed from what was observed, instead
            of writing one. The default is to do so for ``hf:`` models, which are not taught.
        encoder: Turns every text into a vector: ``"hash[:SIZE]"``, ``"sentence[:MODEL]"`` or
            an Encoder.
        actions: ``"text"``, or ``"discrete"`` for a masked list of ``max_actions`` candidates.
        **parts: ``subgoal_weight``, ``retries``, ``fallback`` and the other arguments of
            ``SubgoalWrapper``. The remaining arguments are its too, or ``ScienceWorld``'s.
    """
    check_arguments(parts, make, assemble)
    check_choice("actions", actions, ["text", "discrete"])
    kind = planner.partition(":")[0] if isinstance(planner, str) else ""
    env: gym.Env = ScienceWorld(
        task,
        split,
        simplifications,
        max_moves=max_moves,
        summarize=encoder is not None,
        timeout=timeout,
        render_mode=render_mode,
    )
    defaults: dict[str, Any] = {
        "reached": reward.reached,
        "rule": RulePlanner(),
        "schedule": Schedule(replan_every, stuck=reward.stuck),
    }
    if prompt in RAW_PROMPTS:
        env, translator = RecordTranscript(env), RawTranslator(RAW_PROMPTS[str(prompt)], queue)
        defaults = {"rule": RulePlanner(), "translator": translator, "replan_every": replan_every}
    elif "describe" not in parts:
        defaults["translator"] = ScienceWorldTranslator(
            prompt or ("short" if kind in ("hf", "lora") else "full"),
            constrain=kind in ("hf", "random") if constrain is None else constrain,
            queue=queue,
        )
    encode = None if encoder is None else make_encoder(encoder)
    if actions == "discrete":
        env = DiscreteActions(env, options.candidates, max_actions, encode)
    if encode is not None:
        env, defaults["channel"] = TextToVector(env, encode), VectorChannel(encode)
    return SubgoalWrapper(env, planner, max_steps=max_steps, queue=queue, **defaults | parts)
