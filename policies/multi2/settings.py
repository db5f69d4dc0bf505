"""The settings of Multi² and its baselines. The defaults made the shipped adapters.

Multi² trains a planner and an executor for a text game, both as adapters on one language model.
Each is first *cloned*, which is supervised fine-tuning on an expert's demonstrations. The executor
then learns by implicit Q-learning. ReAct, Reflexion and SwiftSage are baselines that prompt a
model, and ``glider`` is a baseline with one adapter for both levels.

A *task* is one kind of problem in a benchmark, and a *variation* is one instance of a task. Train
variations are kept apart from test variations. In ScienceWorld's *prepared view*, fixed code writes
the prompts from a memory of what the agent has observed.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, TypeVar

from hierwrap.core.settings import NonNegative, Positive, Settings, Share, between
from hierwrap.policies.baselines.react import CONTEXT_CHARACTERS
from hierwrap.policies.llm import training
from hierwrap.policies.multi2.implicit_q import ImplicitQSettings

Count = Annotated[int, between(1, 1_000_000)]
Natural = Annotated[int, between(0, 1_000_000)]
Tokens = Annotated[int, between(0, 10**10)]
StageSettings = TypeVar("StageSettings", bound=training.Settings)


@dataclass(frozen=True)
class CloningSettings(training.Settings):
    """The settings of supervised fine-tuning, with defaults for a model under 100M parameters."""

    epochs: training.Epochs = 1.0
    batch_size: training.BatchSize = 8
    learning_rate: Positive = 2e-3
    rank: training.Rank = 8
    alpha: Positive = 16.0


@dataclass(frozen=True)
class OfflineRLSettings(ImplicitQSettings):
    """The settings of implicit Q-learning. The adapters keep the shape that cloning gave them."""

    epochs: training.Epochs = 1.0
    discount: Share = 0.9


@dataclass(frozen=True)
class OnlineSettings(Settings):
    """The settings of online RL, which runs in rounds.

    Each round plays train variations with a sampling executor, and learns from those episodes by
    implicit Q-learning, with the settings in ``rl``.

    Attributes:
        rounds: The number of rounds.
        episodes: The episodes that each round plays.
        temperature: The executor's sampling temperature in those episodes.
        tokens: The budget of tokens for each round's training samples. 0 takes every step.
        kl: The weight of the KL divergence from the offline executor.
    """

    rounds: Count = 4
    episodes: Count = 32
    temperature: Positive = 0.7
    tokens: Tokens = 0
    kl: NonNegative = 0.02


@dataclass(frozen=True)
class PlaySettings(Settings):
    """The settings of learning from play, which ``multi2-play`` and ``single-play`` do in rounds.

    Each round plays train variations with sampling, and then fine-tunes each role on the replies
    that did better than others. The other settings of that fine-tuning are those of its cloning.

    Attributes:
        rounds: The number of rounds.
        episodes: The episodes that each round plays.
        attempts: How many of those episodes share a variation, and are compared.
        temperature: Both roles' sampling temperature in those episodes.
        planner_tokens: The budget of the planner's samples in each round.
        executor_tokens: The same for the executor. A flat agent gets both budgets.
        rehearsal: The share of those budgets that is drawn from the demonstrations.
        learning_rate: The peak rate of each round.
    """

    rounds: Count = 2
    episodes: Count = 96
    attempts: Annotated[int, between(2, 1000)] = 4
    temperature: Positive = 0.7
    planner_tokens: Annotated[int, between(1, 10**10)] = 20_000
    executor_tokens: Annotated[int, between(1, 10**10)] = 30_000
    rehearsal: Share = 0.5
    learning_rate: Positive = 7e-4


@dataclass(frozen=True)
class Multi2Settings(Settings):
    """What a text agent learns from, for how long, and how it then plays.

    A *draw* is a stage's training set. Samples are drawn from the dataset, balanced over tasks and
    kinds of decision, until a budget of tokens is spent. A budget of 0 takes every sample once.

    Attributes:
        model: The backbone: ``MODEL[@REVISION]`` or a folder. ``openai:MODEL`` names a served
            model, which can only be evaluated.
        planner_model: The planner's ``openai:MODEL``, if it is not the served ``model``. One server
            may hold both roles' adapters under two names.
        protocol: The name of the evaluation protocol.
        data: A dataset that ``hierwrap data`` made. Empty builds one in the run folder.
        tasks: The tasks to build the dataset from, as names between commas or ``"all"``. Empty
            means the protocol's tasks.
        variations: The most train variations of each task.
        task_variations: Replaces ``variations`` for some tasks by name, such as slow ones.
        noisy: How many episodes of each variation have random actions mixed in.
        failing: How many episodes of each variation are made to fail.
        tours: How many auxiliary episodes are added for the executor, if the environment has any.
            ScienceWorld's are walks between random rooms.
        protocol_weight: How many times more variations a task of the protocol gets than any other
            task. It gets as many times more of the planner's tokens.
        rename: The share of samples that are reworded, where the environment knows how.
        planner_tokens: The budget of the planner's draw.
        review_tokens: The budget of the planner's second draw, which favours the kinds of decision
            that it still gets wrong. 0 leaves it out. Other methods add it to their first draw.
        executor_tokens: The budget of the executor's draw for cloning.
        rl_tokens: The budget of the executor's draw for offline RL.
        planner_sft: How the planner is cloned. ``glider`` clones its one adapter in this way.
        executor_sft: How the executor is cloned, with or without a planner.
        rl: The settings of implicit Q-learning.
        online: The settings of the online stage.
        play: The settings of learning from play.
        allow_test_data: Whether ``data`` may hold test variations. The result then says so.
        whole_plan: Whether the planner gives all remaining subgoals, instead of the next.
        temperature: A local model's sampling temperature. 0 takes the likeliest reply.
        max_tokens: The room for a local model's reply. An adapter always has room for the longest
            reply that it was taught, and a greedy planner for at least 150 tokens.
        constrain: Whether actions are limited to the valid ones. It needs ``valid_actions=``, with
            which it is the default, or ScienceWorld's prepared view.
        break_loops: Whether an action that keeps giving the same observation is barred. It needs
            a list of actions, as ``constrain`` does. With ``valid_actions=``, it also bars a
            subgoal that has lost points, or that has just been tried twice.
        examples: The text that shows ReAct, Reflexion and SwiftSage how to play, in place of the
            built-in example.
        trials: Reflexion's attempts at each episode. The last one counts.
        patience: The steps without a point after which SwiftSage asks its prompted model.
        context_characters: How much of an episode ReAct, Reflexion and SwiftSage send to a served
            model. A local model's context is measured instead.
        dtype: The type of the backbone's weights, in every stage and in play. With ``"auto"`` each
            stage uses its ``dtype`` setting, and play is in bfloat16 if any is ``"bfloat16"``.
    """

    model: str = "google/flan-t5-small@0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab"
    protocol: str = "multi2"
    data: str = ""
    tasks: str = ""
    variations: Count = 32
    task_variations: dict[str, Count] = field(default_factory=dict)
    noisy: Natural = 1
    failing: Natural = 1
    tours: Natural = 40
    protocol_weight: Positive = 1.0
    rename: Share = 0.5
    planner_tokens: Tokens = 300_000
    review_tokens: Tokens = 130_000
    executor_tokens: Tokens = 60_000
    rl_tokens: Tokens = 10_000
    planner_sft: CloningSettings = field(default_factory=CloningSettings)
    executor_sft: CloningSettings = field(default_factory=CloningSettings)
    rl: OfflineRLSettings = field(default_factory=OfflineRLSettings)
    online: OnlineSettings = field(default_factory=OnlineSettings)
    allow_test_data: bool = False
    whole_plan: bool = False
    temperature: NonNegative = 0.0
    max_tokens: Count = 32
    constrain: bool = False
    break_loops: bool = False
    trials: Count = 2
    patience: Count = 5
    context_characters: Annotated[int, between(1000, 10**9)] = CONTEXT_CHARACTERS
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    planner_model: str = ""
    play: PlaySettings = field(default_factory=PlaySettings)
    examples: str = ""

    @property
    def play_dtype(self) -> str:
        """The dtype in which the agent plays. A stage's ``"fastest"`` leaves it at float32.

        ``"fastest"`` trains in bfloat16 where the device has that type natively. It is ignored
        here, so that a score does not depend on which types a processor has.
        """
        if self.dtype != "auto":
            return self.dtype
        stages = self.planner_sft, self.executor_sft, self.rl
        return "bfloat16" if any(stage.dtype == "bfloat16" for stage in stages) else "float32"

    def variations_by_task(
        self, tasks: Iterable[str], protocol_tasks: Collection[str]
    ) -> dict[str, int]:
        """Return the most train variations of each task that a run's dataset is built from."""
        fewer = math.ceil(self.variations / self.protocol_weight)
        counts = {task: self.variations if task in protocol_tasks else fewer for task in tasks}
        return counts | self.task_variations

    def for_stage(self, stage: StageSettings, seed: int) -> StageSettings:
        """Return one stage's settings, with the run's seed and dtype applied."""
        dtype = stage.dtype if self.dtype == "auto" else self.dtype
        return replace(stage, seed=stage.seed + seed, dtype=dtype)
