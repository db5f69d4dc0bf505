"""``HierScienceWorld-v0``: the flat environment and its parts, put together.

A *view* is a way to write the prompts. In the *prepared* view, code parses and summarises what the
agent has observed. A *raw* view shows only the game's words. A *variation* is one numbered instance
of a task.
"""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from hierwrap.core.assembly import assemble
from hierwrap.core.channels import VectorChannel
from hierwrap.core.encoders import Encoder, make_encoder
from hierwrap.core.errors import InputError, check_arguments, check_choice
from hierwrap.core.schedule import Schedule
from hierwrap.core.specs import PlannerLike, read_spec
from hierwrap.envs.scienceworld import options, reward
from hierwrap.envs.scienceworld.flat import ScienceWorld
from hierwrap.envs.scienceworld.planning import PromptWriter, RulePlanner, ScienceWorldTranslator
from hierwrap.envs.text.raw_view import RawTranslator
from hierwrap.envs.text.transcript import RecordTranscript
from hierwrap.envs.text.views import find_raw_prompts, is_raw_view
from hierwrap.wrappers.discrete_actions import DiscreteActions
from hierwrap.wrappers.single import SubgoalWrapper
from hierwrap.wrappers.text_vectors import TextToVector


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
        task: A name, an id such as ``"4-3"``, a list of these, or ``"all"``. ``reset`` draws one,
            unless its ``options`` give a ``"task"``.
        split: ``"train"``, ``"dev"`` or ``"test"``. ``reset`` draws a variation from it, unless its
            ``options`` give a ``"variation"``, which must be of that split.
        simplifications: The simulator's aids, such as ``"easy"`` or ``["openDoors"]``.
        planner: The default knows the 14 tasks of the protocol ``multi2``. ``"rule"`` follows the
            task's wording and explores, from observations alone.
        prompt: ``"short"`` (the default for local models), ``"full"``, which explains the game, or
            a function of the memory and the subgoal just given up. Or a raw view such as
            ``"raw"``, under which no subgoal is checked or rewarded.
        constrain: Whether the model picks among subgoals formed from what was observed, instead
            of writing one. The default is to do so for ``hf:`` models, which are not fine-tuned.
        queue: Whether a reply may hold several subgoals, split by lines or semicolons.
        max_steps: The most actions in an episode. Gymnasium's ``max_episode_steps`` can only
            shorten that.
        max_moves: The most simulated time. ``wait`` takes about ten moves; looking around and an
            action that is not understood take none.
        encoder: Turns every text into a unit vector: ``"hash[:SIZE]"`` (words and word pairs, 128
            numbers), ``"sentence[:MODEL]"`` (all-MiniLM-L6-v2, with the extra ``llm``), or a
            function from strings to an array within ±1, with an attribute ``size``.
        actions: ``"text"``, or ``"discrete"`` for a masked list of ``max_actions`` candidates.
        max_actions: The length of that list.
        timeout: The seconds to wait for one answer from the JVM.
        **parts: The other arguments of ``SubgoalWrapper``.
    """
    check_arguments(parts, make, assemble)
    check_choice("actions", actions, ["text", "discrete"])
    if constrain and (is_raw_view(prompt) or "describe" in parts or "translator" in parts):
        raise InputError(
            "constrain=True has no effect with a raw prompt, describe= or translator=, because "
            "the subgoals on offer come from the prompts 'short' and 'full'. Leave one of them out."
        )
    env: gym.Env = ScienceWorld(
        task,
        split,
        simplifications,
        max_moves=max_moves,
        summarize=encoder is not None,  # adds obs["summary"]: room, inventory and recent effects
        timeout=timeout,
        render_mode=render_mode,
    )

    defaults: dict[str, Any] = {"rule": RulePlanner()}
    if is_raw_view(prompt):
        env = RecordTranscript(env)
        defaults["translator"] = RawTranslator(find_raw_prompts(str(prompt)), queue)
        defaults["replan_every"] = replan_every
    else:
        defaults["reached"] = reward.reached
        defaults["meaning"] = reward.meaning
        # A subgoal also ends as soon as the agent is found to be going round in a loop.
        defaults["schedule"] = Schedule(replan_every, stuck=reward.stuck)
        if "describe" not in parts:
            defaults["translator"] = _translator_for(planner, prompt, constrain, queue)

    encode = None if encoder is None else make_encoder(encoder)
    if actions == "discrete":
        env = DiscreteActions(env, options.candidates, max_actions, encode)
    if encode is not None:
        env = TextToVector(env, encode)
        defaults["channel"] = VectorChannel(encode)
    return SubgoalWrapper(env, planner, max_steps=max_steps, queue=queue, **(defaults | parts))


def _translator_for(
    planner: PlannerLike, prompt: str | PromptWriter | None, constrain: bool | None, queue: bool
) -> ScienceWorldTranslator:
    """Return the prepared view's translator, with defaults that suit the kind of planner."""
    kind = read_spec(planner).kind if isinstance(planner, str) else ""
    if not prompt:
        prompt = "short" if kind in ("hf", "lora") else "full"
    if constrain is None:
        constrain = kind in ("hf", "random")
    return ScienceWorldTranslator(prompt, constrain=constrain, queue=queue)
