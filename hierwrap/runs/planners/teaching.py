"""Teaches a small language model to plan as an environment's rule does."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from gymnasium.spaces import Discrete

from hierwrap.core.arrays import Tree
from hierwrap.core.errors import InputError
from hierwrap.core.files import write_text
from hierwrap.core.parts import Planner
from hierwrap.core.questions import Labels, Questions
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan
from hierwrap.policies.llm.finetune import Settings, finetune
from hierwrap.policies.llm.local import LocalLLM
from hierwrap.runs.config import Config
from hierwrap.runs.executors import make_env
from hierwrap.runs.planners.provenance import AGREEMENT
from hierwrap.runs.recipes import Progress, silent
from hierwrap.wrappers.action_codecs import ActionCodec, action_codec
from hierwrap.wrappers.batched import BatchedSubgoalWrapper, Info

_DETOUR_RATE = 0.3


@runtime_checkable
class Steerable(Protocol):
    """Worlds with a scripted executor."""

    def steer(self, subgoals: Tree, /) -> Tree:
        """Return the actions that follow ``obs["subgoal"]``."""


@dataclass
class _Labeller:
    """Plans by the rule, with random detours, and labels each prompt with the rule's answer.

    A Decision would not do: it holds the subgoal that was pursued, which may be a detour.
    """

    rule: Planner
    questions: Questions
    detour_rate: float
    labels: Labels

    def plan(self, situations: Situations) -> list[Plan]:
        plans = list(self.rule.plan(situations))
        for index, question in enumerate(self.questions.ask(situations)):
            label = self.questions.label(plans[index], question, situations[index])
            if label is not None:
                options = question.options
                self.labels.setdefault(question, Counter())[label] += 1
                if (rng := situations.rngs[situations.worlds[index]]).random() < self.detour_rate:
                    detour = options[rng.integers(len(options))]
                    plans[index] = self.questions.translator.read(detour, situations[index])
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
    with _torch_threads(config.threads):
        return _teach(config, model, out, settings, progress, others)


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _teach(
    config: Config,
    model: str,
    out: Path,
    settings: Settings,
    progress: Progress,
    others: Sequence[Config],
) -> dict[str, Any]:
    labels = label_prompts([config, *others], "train", _DETOUR_RATE)
    pairs = [(prompt, answers.most_common(1)[0][0]) for (prompt, _), answers in labels.items()]
    finetune(
        model,
        pairs,
        out,
        settings,
        progress=lambda n, steps, _: progress("teach", n, steps),
        options=[question.options for question in labels],
    )
    exam = label_prompts([config, *others], "test", 0)
    report = {
        "format": 1,
        "env_steps": sum(own.whole_steps for own in (config, *others)),
        "prompts_taught": len(pairs),
        "decisions_examined": _decisions(exam),
        "decisions_with_untaught_prompts": _decisions({q: exam[q] for q in exam.keys() - labels}),
        "zero_shot_agreement": agreement(LocalLLM(model, dtype=settings.dtype), exam),
        "taught_agreement": agreement(LocalLLM(adapter=out, dtype=settings.dtype), exam),
    }
    write_text(out / AGREEMENT, json.dumps(report, indent=2) + "\n")
    return report


def label_prompts(configs: Sequence[Config], purpose: str, detour_rate: float) -> Labels:
    """Play each config for its ``steps`` under the rule, and collect the rule's answers."""
    labels: Labels = {}
    for config in configs:
        with closing(make_env(config, config.worlds, planner="rule")) as env:
            rule, translator = env.hierarchy.planner, env.hierarchy.translator
            if rule is None or translator is None:
                raise InputError(f"{config.env_id} writes no prompts. Give its wrapper describe=.")
            questions = Questions(translator, options_for="Teaching")
            env.hierarchy.planner = _Labeller(rule, questions, detour_rate, labels)
            obs, info = env.reset(seed=(seed := config.episode_seed(purpose)))
            (actions := action_codec(env, "own")).space.seed(seed)
            for _ in range(config.steps // config.worlds):
                obs, *_, info = env.step(_act(env, actions, obs, info))
    return labels


def _act(env: BatchedSubgoalWrapper, actions: ActionCodec, obs: Tree, info: Info) -> Tree:
    """Follow the subgoals where the environment has a scripted executor, and else wander."""
    if isinstance(env.env, Steerable):
        return env.env.steer(obs["subgoal"])
    space, shape = actions.space, (env.num_envs, len(env.agents))
    if isinstance(space, Discrete) and (masks := actions.mask(obs, info)) is not None:
        return actions.decode((space.np_random.random((*shape, space.n)) + masks).argmax(axis=-1))
    return actions.decode(np.array([[space.sample() for _ in env.agents] for _ in range(shape[0])]))


def agreement(llm: LocalLLM, exam: Labels) -> float:
    """Return the share of the rule's decisions that the model makes too."""
    replies = llm.choose(*zip(*exam, strict=True))
    agreed = np.sum([answers[reply] for answers, reply in zip(exam.values(), replies, strict=True)])
    return round(float(agreed) / _decisions(exam), 4)


def _decisions(labels: Labels) -> int:
    return sum(answers.total() for answers in labels.values())
