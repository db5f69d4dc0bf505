"""Teaches a small language model to plan as an environment's rule does."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hierwrap.core.arrays import Array, Tree
from hierwrap.core.errors import InputError
from hierwrap.core.files import write_text
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan
from hierwrap.policies.llm.finetune import Settings, finetune
from hierwrap.policies.llm.local import LocalLLM
from hierwrap.runs.config import Config
from hierwrap.runs.recipes import Progress, silent
from hierwrap.runs.seeds import episode_seed
from hierwrap.runs.team.executors import make_env
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.features import action_mask

Question = tuple[str, tuple[str, ...]]
Lessons = dict[Question, Counter[str]]
"""Each distinct prompt and its choices, with how often the rule gave each answer."""

_DETOUR_RATE = 0.3


@dataclass
class _Observer:
    """Notes the rule's answers, and sometimes takes a detour so as to meet odd situations too."""

    rule: Any
    translator: Any
    detour_rate: float
    lessons: Lessons

    def plan(self, situations: Situations) -> list[Plan]:
        plans = self.rule.plan(situations)
        for index, situation in enumerate(situations):
            if (available := self.translator.choices(situation)) is None:
                raise InputError("Teaching needs a list of subgoals. Give the wrapper options=.")
            if not (choices := tuple(available)) or plans[index] is None:
                continue
            question = self.translator.prompt(situation), choices
            self.lessons.setdefault(question, Counter())[str(plans[index])] += 1
            if situation.rng.random() < self.detour_rate:
                detour = choices[situation.rng.integers(len(choices))]
                plans[index] = self.translator.read(detour, situation)
        return plans


def teach(
    config: Config,
    model: str,
    out: Path,
    settings: Settings,
    progress: Progress = silent,
    others: Sequence[Config] = (),
) -> dict[str, Any]:
    """Write an adapter to ``out``, and return how often it agrees with the rule on fresh seeds."""
    torch.set_num_threads(config.threads)
    lessons = _watch_all([config, *others], "train", _DETOUR_RATE)
    pairs = [(prompt, answers.most_common(1)[0][0]) for (prompt, _), answers in lessons.items()]
    finetune(model, pairs, out, settings, progress=lambda n, steps, _: progress("teach", n, steps))
    exam = _watch_all([config, *others], "test", 0)
    report = {
        "format": 1,
        "prompts_taught": len(pairs),
        "decisions_examined": _decisions(exam),
        "decisions_with_untaught_prompts": _decisions({q: exam[q] for q in exam.keys() - lessons}),
        "zero_shot_agreement": agreement(LocalLLM(model), exam),
        "taught_agreement": agreement(LocalLLM(adapter=out), exam),
    }
    write_text(out / "agreement.json", json.dumps(report, indent=2) + "\n")
    return report


def watch_rule(config: Config, purpose: str, detour_rate: float) -> Lessons:
    """Play for ``config.steps`` under the rule, and collect its decisions."""
    env = make_env(config, config.worlds, planner="rule")
    if env.hierarchy.translator is None:
        raise InputError(f"{config.env_id} writes no prompts. Give its wrapper describe=.")
    observer = _Observer(env.hierarchy.planner, env.hierarchy.translator, detour_rate, {})
    env.hierarchy.planner = observer
    with closing(env):
        obs, _ = env.reset(seed=(seed := episode_seed(purpose, config.seed)))
        env.action_space.seed(seed)
        for _ in range(config.steps // config.worlds):
            obs, *_ = env.step(_act(env, obs))
    return observer.lessons


def _act(env: BatchedSubgoalWrapper, obs: Tree) -> Array:
    """Follow the subgoals where the environment has a scripted executor, and else wander."""
    if hasattr(env.env, "steer"):
        return env.env.steer(obs["subgoal"])
    space, masks = env.action_space, action_mask(obs)
    if masks is not None:
        return (space.np_random.random(masks.shape) + masks).argmax(axis=-1)
    return np.array([[space.sample() for _ in env.agents] for _ in range(env.num_envs)])


def agreement(llm: LocalLLM, exam: Lessons) -> float:
    """Return the share of the rule's decisions that the model makes too."""
    replies = llm.choose(*zip(*exam, strict=True))
    agreed = np.sum([answers[reply] for answers, reply in zip(exam.values(), replies, strict=True)])
    return round(float(agreed) / _decisions(exam), 4)


def _watch_all(configs: Sequence[Config], purpose: str, detour_rate: float) -> Lessons:
    lessons: Lessons = {}
    for config in configs:
        for question, answers in watch_rule(config, purpose, detour_rate).items():
            lessons.setdefault(question, Counter()).update(answers)
    return lessons


def _decisions(lessons: Lessons) -> int:
    return sum(answers.total() for answers in lessons.values())
