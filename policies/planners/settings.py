"""The settings of ``tune_planner``, which are the table ``[tuning]`` of a config.

The *exploration prior* is a distribution over the options, toward which a planner is pulled so that
it keeps trying them. For free text, it is the model from which tuning starts.

In the methods ``hashed-actor`` and ``event-values``, a small network, the *actor*, learns in the
language model's place, and *distillation* then fine-tunes the model on the actor's choices.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from hierwrap.core.settings import Count, NonNegative, Positive, Settings, Share, above, between

LEARNER_FILE = "learner.safetensors"
"""The file, in a run's planner folder, of a planner learner that stores its own state."""
AUTO = "auto"
HASHED_ACTOR = "hashed-actor"
EVENT_VALUES = "event-values"
SELF_IMITATION = "self-imitation"
HASHED_ACTOR_KEYS = ("actor_rate", "advice", "features", "epochs")
"""A config that gives one of these settings, and names no method, gets ``hashed-actor``."""


@dataclass(frozen=True)
class TuningSettings(Settings):
    """How a planner learns from the task's reward.

    Attributes:
        method: The way to learn. ``"output-layer"`` trains an adapter of the model's last layer,
            over cached activations. ``"direct"`` trains an adapter of all layers.
            ``"self-imitation"`` fine-tunes such an adapter on the best decisions alone.
            ``"hashed-actor"`` trains a small network that knows no language, and ``"event-values"``
            one that learns each event's chance and gain. ``"auto"`` takes
            ``direct`` for free text, and ``output-layer`` for a model with options. It takes
            ``hashed-actor`` for ``table``, and for a model with options if ``learning_rate``,
            ``rank`` or ``dtype`` is changed. It takes ``self-imitation`` for a ``random_start``.
            ``register_planner_learner`` adds other names.
        gamma: The discount for each step of the environment, and not for each decision. A subgoal
            that lasts n steps discounts what follows it by γⁿ.
        gae_lambda: GAE's λ, for each decision.
        team_share: The weight of the team's mean reward, against the agent's individual reward.
        exploration: The weight of the cross-entropy with the exploration prior, at the start of
            the run. It falls linearly to 0. For ``self-imitation``, it is the chance of a random
            option. For ``event-values``, it is what an event that is new is hoped to be worth.
        novelty: The planner's bonus for reaching an event that is new, in units of the task's
            largest reward. It falls linearly to 0 over the run. The default is 1 with ``events=``.
            Without those it is 0, and an event is a subgoal that was reached.
        option_novelty: The bonus for a decision that leads to a set of options which the episode
            has not had yet, in the same units. It falls linearly to 0 over the run. It suits
            options that depend on the state. ``event-values`` does not read it.
        rollout: The decisions between two updates: this many, or 4 for each agent if that is more.
        warm_start: The share of the run in which the planner copies the environment's ``rule``,
            before it learns from the reward.
        random_start: For ``self-imitation``, the share of the run in which subgoals are drawn at
            random, before the model is first asked.
        kl_weight: The weight of the KL divergence from the model that tuning started from, against
            advantages of unit variance. Only ``output-layer`` and ``direct`` have such a term.
        step_size: For ``output-layer``, how far each decision moves the adapter at the start of the
            run. It is the learning rate of a sum of losses, over whitened hidden states. The
            default is 0.1, and 1 with ``events=``, whose long subgoals give few decisions.
        learning_rate: The highest learning rate of an adapter of all layers. The default is 0.001
            for ``direct``, and 0.003 for ``self-imitation`` and distillation.
        rank: The rank of a new adapter of all layers.
        dtype: The type of the model's frozen weights while such an adapter trains. The test
            episodes use the type in the planner's spec. ``"fastest"`` is bfloat16 where the device
            has it natively, and float32 elsewhere.
        actor_rate: For ``hashed-actor``, the actor's learning rate at the start of the run.
        advice: For ``hashed-actor``, the weight of the pretrained model's answers in the
            exploration prior, from 0 to 1. The rest of the prior is uniform.
        features: For ``hashed-actor``, what the actor reads. ``"words"`` is a hashed bag of the
            prompt's words. ``"phrases"`` is the contexts in which the prompt names each option's
            object, which suits instructions about objects of two or more words.
        epochs: The language model's passes over the prompts in distillation.
            The default is 6. The number of prompts counts as at least 128 and at most 512.
        arguments: Keyword arguments for a registered learner's constructor.
    """

    method: str = AUTO
    gamma: Share = 0.99
    gae_lambda: Share = 0.8
    team_share: Share = 0.5
    exploration: NonNegative = 0.1
    rollout: Count = 128
    warm_start: Share = 0.0
    kl_weight: NonNegative = 0.02
    step_size: Annotated[float | None, above(0, 10**12)] = None
    learning_rate: Annotated[float | None, above(0, 10**12)] = None
    rank: Annotated[int, between(1, 4096)] = 4
    dtype: Literal["float32", "bfloat16", "fastest"] = "float32"
    actor_rate: Positive = 2e-3
    advice: Share = 0.5
    features: Literal["words", "phrases"] = "words"
    epochs: Annotated[float | None, above(0, 10_000)] = None
    arguments: dict[str, Any] = field(default_factory=dict)
    random_start: Share = 0.0
    novelty: Annotated[float | None, between(0, 10**6)] = None
    option_novelty: NonNegative = 0.0
