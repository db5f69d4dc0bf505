"""The settings of ``--tune-planner``: the table ``[tuning]`` of a config."""

from dataclasses import dataclass
from typing import Annotated, Literal

from hierwrap.core.settings import Count, NonNegative, Positive, Settings, Share, above, between


@dataclass(frozen=True)
class TuningSettings(Settings):
    """How a planner learns from outcomes.

    Args:
        gamma: The discount for each step of the environment, so a short subgoal gains nothing.
        gae_lambda: GAE's λ, for each decision.
        team_share: The weight of the team's mean reward, against the agent's own.
        exploration: The first weight of the pull toward trying every option. It falls to 0.
        actor_rate: Adam's first rate for the actor.
        rollout: The decisions between two updates: this many, or 4 for each agent if that is more.
        advice: The most of that pull that goes to the untuned model's own choices.
        warm_start: The share of the run in which the actor copies the environment's ``rule``,
            before it learns from outcomes.
        features: What the actor reads. ``"phrases"`` is only where the prompt names an option's
            object, which suits instructions about objects of two or more words.
        epochs: The model's passes over the prompts, which count as 128 to 512.
        learning_rate, rank: The adapter's peak rate, and its rank if it is new.
        dtype: That of the model's frozen weights while it learns, as for ``finetune``.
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
