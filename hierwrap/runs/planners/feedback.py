"""Fine-tunes a planner on what came of its choices under a frozen executor. No rule takes part.

The model plans, with random detours. Fitted Q-iteration over its distinct prompts then says which
choice got an agent to its goal soonest, and the adapter learns those choices.
"""

from collections.abc import Hashable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from hierwrap.core.errors import InputError
from hierwrap.core.llm_planner import LLMPlanner
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan
from hierwrap.envs.spatial.survey import Survey
from hierwrap.policies.llm.finetune import Settings, finetune
from hierwrap.policies.llm.local import LocalLLM
from hierwrap.runs.config import Config
from hierwrap.runs.executors import make_env, read_executor
from hierwrap.runs.recipes import Progress, silent
from hierwrap.runs.seeds import episode_seed

_DETOUR_RATE = 0.6
_DISCOUNT = 0.9
_SWEEPS = 60
_PRIOR_VISITS = 3
_LEAST_VISITS = 20


class Transition(NamedTuple):
    prompt: int
    choice: int
    arrived: bool
    next_prompt: int


class _Explorer:
    """Plans as the model does, or at random, and notes where each choice led."""

    def __init__(self, model: LLMPlanner) -> None:
        self.model, self.transitions = model, list[Transition]()
        self.prompts: dict[int, str] = {}
        self._last: dict[Hashable, tuple[int, int]] = {}

    def plan(self, situations: Situations) -> list[Plan]:
        seen = Survey(situations.scene, situations.worlds, situations.agents)
        keys, plans = self.model.translator.keys(situations).tolist(), self.model.plan(situations)
        arrived, self.names = seen.distances[:, 0] < seen.scene.stride / 2, seen.names
        for i, situation in enumerate(situations):
            if keys[i] not in self.prompts:
                self.prompts[keys[i]] = self.model.translator.prompt(situation)
            if situation.rng.random() < _DETOUR_RATE and seen.available[i].any():
                plans[i] = seen.names[situation.rng.choice(np.flatnonzero(seen.available[i]))]
            place = situation.world, situation.agent
            if (last := self._last.pop(place, None)) and situation.history:
                self.transitions.append(Transition(*last, arrived[i], keys[i]))
            if plans[i] is not None:
                self._last[place] = keys[i], seen.names.index(plans[i])
        return plans


def tune(
    config: Config, run: Path, out: Path, settings: Settings, progress: Progress = silent
) -> dict[str, Any]:
    """Gather ``config.steps`` under the config's planner, and write the adapter to ``out``."""
    torch.set_num_threads(config.threads)
    explorer = _explore(config, run, progress)
    best = best_choices(explorer.transitions, len(explorer.names))
    if not best:
        raise InputError("No choice was seen to lead to the goal often enough. Raise --steps.")
    pairs = [(explorer.prompts[key], explorer.names[choice]) for key, choice in best.items()]
    llm: Any = explorer.model.llm
    finetune(
        llm.model,
        pairs,
        out,
        settings,
        start=llm.adapter,
        progress=lambda done, steps, _: progress("tune", done, steps),
    )
    return {"decisions": len(explorer.transitions), "prompts": len(pairs)}


def _explore(config: Config, run: Path, progress: Progress) -> _Explorer:
    with closing(make_env(config, config.worlds)) as env:
        model = env.hierarchy.planner
        if not isinstance(model, LLMPlanner) or not isinstance(model.llm, LocalLLM):
            raise InputError("Only a local model can be tuned. Give --planner hf:... or lora:...")
        if not hasattr(model.translator, "keys"):
            raise InputError(
                "Tuning needs the compact prompts of navigation, passage or terrain. "
                "For an environment of your own, use 'hierwrap teach'."
            )
        executor, _ = read_executor(config, run, env)
        env.hierarchy.planner = explorer = _Explorer(model)
        obs, _ = env.reset(seed=episode_seed("train", config.seed))
        for step in range(rounds := config.steps // config.worlds):
            obs, _, terminated, truncated, _ = env.step(executor(obs))
            executor.reset(terminated | truncated)
            progress("explore", step + 1, rounds)
    return explorer


def best_choices(transitions: list[Transition], choices: int) -> dict[int, int]:
    """Return the best choice for each prompt that is common and has some way to the goal.

    A choice's value is drawn toward its prompt's mean, so that one lucky try does not win.

    >>> stay, leave = Transition(7, 0, False, 7), Transition(7, 1, True, 8)
    >>> best_choices([stay, leave] * 20, choices=2)
    {7: 1}
    """
    keys = sorted({key for t in transitions for key in (t.prompt, t.next_prompt)})
    prompts, chosen, arrived, following = np.array(transitions, int).reshape(-1, 4).T
    cells = np.searchsorted(keys, prompts) * choices + chosen
    following = np.searchsorted(keys, following)

    def total(weights: np.ndarray | None) -> np.ndarray:
        return np.bincount(cells, weights, len(keys) * choices).reshape(-1, choices)

    visits, values = total(None), np.zeros((len(keys), choices))
    for _ in range(_SWEEPS):
        sums = total(arrived + _DISCOUNT * values.max(axis=1, initial=0)[following])
        means = sums.sum(axis=1, keepdims=True) / visits.sum(axis=1, keepdims=True).clip(min=1)
        values = (visits > 0) * (sums + _PRIOR_VISITS * means) / (visits + _PRIOR_VISITS)
    known = (visits.sum(axis=1) >= _LEAST_VISITS) & values.any(axis=1)
    return {keys[row]: int(values[row].argmax()) for row in np.flatnonzero(known)}
