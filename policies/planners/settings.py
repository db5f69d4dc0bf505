"""The settings of ``tune_planner``, which are the table ``[tuning]`` of a config.

In the default method, a small network, the *actor*, learns by PPO in the language model's place.
The *exploration prior* is a distribution over the options, toward which the actor is pulled so that
it keeps trying them. At the end, *distillation* fine-tunes the model on the actor's choices.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from hierwrap.core.settings import Count, NonNegative, Positive, Settings, Share, above, between

LEARNER_FILE = "learner.safetensors"
"""The file, in a run's planner folder, of a planner learner that stores its own state."""


@dataclass(frozen=True)
class TuningSettings(Settings):
    """How a planner learns from the task's reward.

    Attributes:
        gamma: The discount for each step of the environment, and not for each decision. A subgoal
            that lasts n steps discounts what follows it by γⁿ.
        gae_lambda: GAE's λ, for each decision.
        team_share: The weight of the team's mean reward, against the agent's individual reward.
        exploration: The weight of the cross-entropy with the exploration prior, at the start of
            the run. It falls linearly to 0.
        actor_rate: The actor's learning rate at the start of the run.
        rollout: The decisions between two updates: this many, or 4 for each agent if that is more.
        advice: The weight of the pretrained model's answers in the exploration prior, from 0 to 1.
            The rest of the prior is uniform.
        warm_start: The share of the run in which the actor copies the environment's ``rule``,
            before it learns from the reward.
        features: What the actor reads. ``"words"`` is a hashed bag of the prompt's words.
            ``"phrases"`` is the contexts in which the prompt names each option's object, which
            suits instructions about objects of two or more words.
        epochs: The language model's passes over the prompts in distillation. The number of
            prompts counts as at least 128 and at most 512.
        learning_rate: The adapter's peak learning rate in distillation.
        rank: The adapter's rank, if the model has no adapter yet.
        dtype: The type of the model's frozen weights in distillation. ``"fastest"`` is bfloat16
            where the device has it natively, and float32 elsewhere.
        method: The way to learn: ``"hashed-actor"``, or a name from ``register_planner_learner``.
        arguments: Keyword arguments for a registered learner's constructor.
    """

    gamma: Share = 0.99
    gae_lambda: Share = 0.8
    team_share: Share = 0.5
    exploration: NonNegative = 0.1
    actor_rate: Positive = 2e-3
    rollout: Count = 128
    advice: Share = 0.5
    warm_start: Share = 0.0
    features: Literal["words", "phrases"] = "words"
    epochs: Annotated[float, above(0, 10_000)] = 6.0
    learning_rate: Positive = 3e-3
    rank: Annotated[int, between(1, 4096)] = 4
    dtype: Literal["float32", "bfloat16", "fastest"] = "float32"
    method: str = "hashed-actor"
    arguments: dict[str, Any] = field(default_factory=dict)
