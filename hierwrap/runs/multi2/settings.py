"""The settings of Multi² and its baselines. The defaults made the shipped adapters."""

import math
from dataclasses import dataclass, field

from hierwrap.core.errors import InputError, check_count
from hierwrap.policies.executors.text.implicit_q import ImplicitQSettings
from hierwrap.policies.llm import training
from hierwrap.runs.scienceworld.protocols import find_protocol


@dataclass(frozen=True)
class Cloning(training.Settings):
    """Supervised fine-tuning, as a model of under 100M parameters likes it."""

    epochs: float = 1.0
    batch_size: int = 8
    learning_rate: float = 2e-3
    rank: int = 8
    alpha: float = 16.0


@dataclass(frozen=True)
class OfflineRL(ImplicitQSettings):
    """Implicit Q-learning. The adapters keep the shape that cloning gave them."""

    epochs: float = 1.0
    discount: float = 0.9


@dataclass(frozen=True)
class Settings:
    """What is learnt from, for how long, and how the agent then plays.

    Attributes:
        model: The backbone, ``MODEL[@REVISION]`` or a folder.
        data: A folder made by ``hierwrap data``. Empty builds one in the run folder.
        tasks: The tasks to build it from. Empty means those of the protocol.
        variations: The most train variations of each task.
        tours: How many walks between random rooms are added for the executor.
        rename: The share of samples in which the task's subject gets another thing's name.
        planner_tokens, executor_tokens, rl_tokens: The size of each stage's balanced draw of
            samples. 0 takes every sample as it is.
        review_tokens: The size of the planner's second draw, which favours the kinds of decision
            that it still gets wrong. 0 leaves it out. Other methods add it to their first draw.
        whole_plan: Whether the planner gives all remaining subgoals, instead of the next.
        constrain: Limits actions to those that the agent can form from what it has observed.
        break_loops: Bars an action that keeps giving the same observation.
        trials: Reflexion's attempts at each episode. The last one counts.
        patience: The steps without a point after which SwiftSage asks its slow half.
    """

    model: str = "google/flan-t5-small@0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab"
    protocol: str = "multi2"
    data: str = ""
    tasks: str = ""
    variations: int = 32
    tours: int = 40
    rename: float = 0.5
    planner_tokens: int = 300_000
    review_tokens: int = 130_000
    executor_tokens: int = 60_000
    rl_tokens: int = 10_000
    planner_sft: Cloning = field(default_factory=Cloning)
    executor_sft: Cloning = field(default_factory=Cloning)
    rl: OfflineRL = field(default_factory=OfflineRL)
    whole_plan: bool = False
    temperature: float = 0.0
    max_tokens: int = 32
    constrain: bool = False
    break_loops: bool = False
    trials: int = 2
    patience: int = 5

    def __post_init__(self) -> None:
        find_protocol(self.protocol)
        for name in ("variations", "max_tokens", "trials", "patience"):
            check_count(name, getattr(self, name))
        for name in ("tours", "planner_tokens", "review_tokens", "executor_tokens", "rl_tokens"):
            check_count(name, getattr(self, name), least=0)
        if not 0 <= self.rename <= 1:
            raise InputError(f"rename must lie between 0 and 1, not {self.rename}.")
        if not 0 <= self.temperature < math.inf:
            raise InputError(f"temperature must be 0 or more, not {self.temperature}.")
