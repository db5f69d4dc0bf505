"""Estimates the time, planner calls and tokens of a full run.

A numeric run is timed by a *trial*, which is the first few seconds of the real training. The work
of a language model outside that stage is counted in tokens, and timed by reading a few prompts.
"""

import bisect
import contextlib
import math
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from hierwrap.core.abilities import HasTemperature, implements
from hierwrap.core.llm import LLM, TokenizingLLM
from hierwrap.core.specs import LocalModel
from hierwrap.envs.text.task import EvalProtocol, TextTask
from hierwrap.policies.multi2.settings import Multi2Settings
from hierwrap.policies.planners.settings import EVENT_VALUES, HASHED_ACTOR
from hierwrap.policies.training import run_stages
from hierwrap.runs.checking.evidence import Evidence
from hierwrap.runs.checking.report import Estimate
from hierwrap.runs.config import DEFAULT_EPISODES, Config
from hierwrap.runs.numeric.stages import ExecutorRL, JointRL
from hierwrap.runs.planners.distillation import EXAM_PROMPTS, examples_to_teach

_CHARACTERS_PER_TOKEN = 4  # for a model that cannot count them
_PROMPTS_TIMED = 8
_DEMONSTRATIONS_TIMED = 4
_COST_OF_PLAYING = 0.5
"""The time of a step in an evaluation, against that of a step in training."""
_COST_OF_FINE_TUNING = 2.5
"""The time of fine-tuning on a prompt, against that of reading it."""
_COST_OF_REPLYING = 2.0
"""The time of answering a prompt, against that of reading it."""


def estimate_numeric_run(
    config: Config, training: Evidence, testing: Evidence, trial_seconds: float
) -> Estimate:
    """Return the cost of a run whose executor is a network.

    Args:
        training, testing: What playing has shown under the config, and under its evaluation's.
    """
    trial = _Trial(config, trial_seconds)
    trial.run()
    stage = trial.stage
    is_undecided = config.deterministic == "auto" and not config.frozen_executor
    plays_of_dev = stage.length * (2 if is_undecided and stage.learner.has_distribution else 1)
    dev_steps = plays_of_dev * config.dev_episode_count * _episode_steps(testing)
    test_steps = (config.episodes or DEFAULT_EPISODES) * _episode_steps(testing)
    steps_to_time = config.whole_steps + _COST_OF_PLAYING * (dev_steps + test_steps)
    seconds = trial.seconds_to_start + trial.seconds_per_step * steps_to_time

    method = stage.planner_learner.settings.method if isinstance(stage, JointRL) else None
    if method in (HASHED_ACTOR, EVENT_VALUES) and isinstance(training.llm, LocalModel):
        # A small network plans in training. The model is then taught, examined and tested.
        distinct_prompts = _calls_in(config.whole_steps, training, is_greedy=True)
        examples = examples_to_teach(config.tuning, distinct_prompts)
        untimed_calls = min(distinct_prompts, EXAM_PROMPTS) + _calls_in(test_steps, testing)
        calls = untimed_calls
    elif testing is training:
        examples = 0
        untimed_calls = 0
        calls = _calls_in(config.whole_steps + dev_steps + test_steps, training)
    else:
        examples = 0
        untimed_calls = _calls_in(dev_steps + test_steps, testing)
        calls = _calls_in(config.whole_steps, training) + untimed_calls

    asked = training if testing.llm is None else testing
    prompts = [decision.prompt for decision in asked.questions]
    tokens_per_prompt = _mean_tokens(asked.llm, prompts)
    readings = _COST_OF_FINE_TUNING * examples + _COST_OF_REPLYING * untimed_calls
    if readings and isinstance(asked.llm, LocalModel):
        seconds += readings * tokens_per_prompt * _seconds_per_token(asked.llm.model, prompts)
    return Estimate(seconds, calls, round((examples + calls) * tokens_per_prompt))


def estimate_text_run(config: Config, evidence: Evidence) -> Estimate:
    """Return the cost of a run whose executor is a language model."""
    from hierwrap.runs.text.agents import METHODS, is_served, text_task
    from hierwrap.runs.text.evaluation import find_protocol

    settings = config.executor_settings
    method = METHODS[config.executor]
    with contextlib.closing(text_task(config)) as task:
        protocol = find_protocol(task, settings.protocol)
        tested = [len(task.variations(name, "test")) for name in protocol.tasks]
        builds_dataset = bool(method.procedure) and not settings.data and task.has_expert
        dataset_seconds = _seconds_of_dataset(task, protocol, settings) if builds_dataset else 0.0

    episodes = config.episodes or sum(min(count, protocol.variations) for count in tested)
    training_tokens = 0
    if method.procedure:
        episodes += config.dev_episode_count * (1 + method.rl)
        training_tokens = settings.planner_tokens + settings.review_tokens
        training_tokens += settings.executor_tokens + settings.rl_tokens * method.rl
    if method.online:
        episodes += settings.online.rounds * (settings.online.episodes + config.dev_episode_count)
        training_tokens += settings.online.rounds * settings.online.tokens
    if method.play:
        play = settings.play
        episodes += play.rounds * (play.episodes + config.dev_episode_count)
        training_tokens += play.rounds * (play.planner_tokens + play.executor_tokens)

    # An agent that is learning takes more steps than the expert, and at most the protocol's.
    steps = episodes * math.sqrt(_episode_steps(evidence) * protocol.max_steps)
    calls = _calls_in(steps, evidence, is_greedy=False) if method.planner else 0
    planner_prompts = [decision.prompt for decision in evidence.questions]
    playing_tokens = calls * _mean_tokens(evidence.llm, planner_prompts)
    playing_tokens += steps * _mean_tokens(evidence.llm, evidence.executor_prompts)
    tokens = round(training_tokens + playing_tokens)
    if is_served(config):
        return Estimate(None, calls, tokens)
    readings = _COST_OF_FINE_TUNING * training_tokens + _COST_OF_REPLYING * playing_tokens
    prompts = planner_prompts + evidence.executor_prompts
    seconds = readings * _seconds_per_token(settings.model, prompts)
    return Estimate(dataset_seconds + seconds, calls, tokens)


def _seconds_of_dataset(task: TextTask, protocol: EvalProtocol, settings: Multi2Settings) -> float:
    """Return the time that a run's demonstrations take, by timing a few of them."""
    from hierwrap.runs.text.datasets import rollout_kinds

    counts = settings.variations_by_task(task.tasks, protocol.tasks)
    jobs = [
        (name, variation)
        for name in task.task_names(settings.tasks or protocol.tasks)
        for variation in task.variations(name, "train")[: counts[name]]
    ]
    if not jobs:
        return 0.0
    kinds = rollout_kinds(settings.noisy, settings.failing)
    rng = np.random.default_rng(0)
    task.demonstrate(jobs[0], (), rng, None)  # the first may start a simulator
    start_time = time.monotonic()
    for index in rng.integers(len(jobs), size=_DEMONSTRATIONS_TIMED):
        task.demonstrate(jobs[index], kinds, rng, None)
    return len(jobs) * (time.monotonic() - start_time) / _DEMONSTRATIONS_TIMED


class _TimeIsUp(Exception):
    """Ends a trial."""


class _Trial:
    """Trains in a scratch folder for some seconds, and times the later half of them.

    Attributes:
        seconds_to_start: The time that opening the worlds and the models took.
    """

    def __init__(self, config: Config, seconds: float) -> None:
        self._config = config
        self._seconds = seconds
        self._times: list[float] = []
        self._steps: list[int] = []
        self.seconds_to_start = 0.0
        self.seconds_per_step = 0.0

    def run(self) -> None:
        stage_type = JointRL if self._config.tune_planner else ExecutorRL
        start_time = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(_TimeIsUp):
            self.stage = stage_type(self._config, Path(scratch), self._on_progress)
            self.stage.checkpoint = None
            self.stage.callbacks = []  # evaluations are counted, and not timed
            run_stages([self.stage])
        if len(self._steps) < 2:  # the run has no steps
            return
        self.seconds_to_start = self._times[0] - start_time
        # The first steps are slow, as caches are empty.
        halfway = (self._times[0] + self._times[-1]) / 2
        first = min(bisect.bisect(self._times, halfway), len(self._times) - 2)
        seconds = self._times[-1] - self._times[first]
        self.seconds_per_step = seconds / (self._steps[-1] - self._steps[first])

    def _on_progress(self, stage: str, done: int, total: int) -> None:
        if not self._steps or done > self._steps[-1]:
            self._times.append(time.monotonic())
            self._steps.append(done)
        if done == total or self._times[-1] - self._times[0] > self._seconds:
            raise _TimeIsUp


def _episode_steps(evidence: Evidence) -> float:
    """Return the mean length of the episodes that ended, or else the longest start of one."""
    lengths = [episode.steps for episode in evidence.episodes if episode.has_ended]
    return float(np.mean(lengths or [max(episode.steps for episode in evidence.episodes)]))


def _calls_in(steps: float, evidence: Evidence, is_greedy: bool | None = None) -> int:
    """Return about the most prompts that reach a model in some steps.

    A greedy model is asked each prompt once. Distinct prompts are taken to grow as a power of the
    decisions, as a text's vocabulary does (Heaps, 1978). The exponent is the share of them that
    were met only once, which makes the curve start at the slope that Good (1953) gives.

    Args:
        is_greedy: By default the evidence's model tells. Without a model, there is no call.
    """
    llm = evidence.llm
    questions = evidence.questions
    if not questions or (llm is None and is_greedy is None):
        return 0
    if is_greedy is None:
        is_greedy = implements(llm, HasTemperature) and llm.temperature == 0
    decisions = steps * len(questions) / max(evidence.steps, 1)
    if not is_greedy:
        return round(decisions)
    counts = Counter(decision.prompt for decision in questions)
    exponent = list(counts.values()).count(1) / len(counts)
    distinct_prompts = len(counts) * (decisions / len(questions)) ** exponent
    return round(min(decisions, distinct_prompts))


def _mean_tokens(llm: LLM | None, prompts: Sequence[str]) -> float:
    sample = prompts[:: max(1, len(prompts) // 64)] or [""]
    if implements(llm, TokenizingLLM):
        return float(np.mean([llm.count_tokens(prompt) for prompt in sample]))
    return float(np.mean([len(prompt) for prompt in sample])) / _CHARACTERS_PER_TOKEN


@torch.no_grad()
def _seconds_per_token(model: str, prompts: Sequence[str]) -> float:
    """Return the time that a local model takes to read one token of a batch of prompts."""
    from hierwrap.policies.llm.backbone import load_backbone
    from hierwrap.policies.llm.forward import reply_losses

    backbone = load_backbone(model)
    indices = np.linspace(0, len(prompts) - 1, _PROMPTS_TIMED).astype(int)
    samples = [backbone.tokens.pair(prompts[index], "go") for index in indices]
    reply_losses(backbone, samples[:1])  # the first pass is slow
    start_time = time.monotonic()
    reply_losses(backbone, samples)
    return (time.monotonic() - start_time) / sum(len(prompt) for prompt, _ in samples)
