"""The planner's Learner: it turns Decisions into a better actor, and at last into an adapter."""

from collections import Counter
from pathlib import Path

import numpy as np

from hierwrap.core.decisions import Decision
from hierwrap.core.errors import InputError, quote
from hierwrap.core.hierarchy import Hierarchy
from hierwrap.core.llm_planner import LLMPlanner
from hierwrap.core.prompt_features import count_numbers, numbers_in
from hierwrap.core.questions import Question
from hierwrap.core.specs import LocalModel
from hierwrap.policies.planners.actor_planner import ActorPlanner
from hierwrap.policies.planners.controls import TablePlanner, write_table
from hierwrap.policies.planners.ppo import PlannerPPO, Transition
from hierwrap.policies.planners.settings import TuningSettings
from hierwrap.policies.storage import (
    optimizer_tensors,
    restore_optimizer,
    under_prefix,
    with_prefix,
)
from hierwrap.policies.training import Metrics, State
from hierwrap.runs.learners.base import ExecutorLearner
from hierwrap.runs.planners.distillation import distil
from hierwrap.runs.recipes import Progress
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.groups import Groups

_DECISIONS_PER_AGENT = 4
_MAX_PROMPTS = 4096
_ADVICE_PER_UPDATE, _MAX_ADVICE = 32, 256


def tunable_model(hierarchy: Hierarchy, settings: TuningSettings) -> LocalModel | None:
    """Return the model that plans, or ``None`` for a table. Refuse what cannot be tuned."""
    planner = hierarchy.planner
    if settings.warm_start and hierarchy.rule is None:
        raise InputError("tuning.warm_start needs a teacher. Give the wrapper rule=, or make it 0.")
    if isinstance(planner, LLMPlanner) and isinstance(planner.llm, LocalModel):
        return planner.llm
    if not isinstance(planner, TablePlanner):
        raise InputError(
            "Only a local model can be tuned. Give --planner hf:..., lora:... or table."
        )
    return None


class PlannerLearner:
    """Learns from the Decisions that are made during an executor's epochs.

    A small actor plans in the model's place, and learns by PPO from the task's reward alone. The
    model's advice guides its exploration, and ``finish`` teaches the model the actor's choices.

    Args:
        executor: Plays each epoch, and learns from it unless it is frozen.
        dev_env: Gets the actor's likeliest choices, for the learning curve.
    """

    def __init__(self, executor: ExecutorLearner, dev_env: BatchedSubgoalWrapper) -> None:
        env, self.executor, self.settings = executor.env, executor, executor.config.tuning
        self.model, self._hierarchy = tunable_model(env.hierarchy, self.settings), env.hierarchy
        self._numbers = count_numbers(group.observation_space for group in Groups.of(env.env))
        self.ppo = PlannerPPO(self._numbers + 1, self.settings)
        self._explorer = ActorPlanner(env.hierarchy, self.ppo.actor, explores=True)
        self._greedy = ActorPlanner(env.hierarchy, self.ppo.actor, explores=False)
        env.hierarchy.planner = self._explorer
        if "planner" not in executor.config.evaluation:
            dev_env.hierarchy.planner = self._greedy = ActorPlanner(
                dev_env.hierarchy, self.ppo.actor, explores=False
            )
        agents = env.num_envs * len(env.agents)
        self._rollout = max(self.settings.rollout, _DECISIONS_PER_AGENT * agents)
        self._taught_steps = round(self.settings.warm_start * executor.config.whole_steps)
        self._weights = Counter[Question]()
        """How often each prompt was met. Later decisions count more."""
        self._advice: dict[Question, str] = {}

    def learn(self, epoch: int) -> Metrics:
        config = self.executor.config
        self._trajectories: dict[tuple[int, int], list[Transition]] = {}
        self._ages = np.zeros((config.worlds, len(self.executor.env.agents)), int)
        self._new, self._has_updated = 0, False
        # The warm start lasts for whole epochs, so the learning curve has a point at its end.
        is_taught = self.executor.budget.steps_before(epoch) < self._taught_steps
        self._explorer.teacher = self._hierarchy.rule if is_taught else None
        self._explorer.labels = {}
        # What is still open at the end is only cut off by the epoch, and is not learnt from.
        with self._hierarchy.listen(self._observe):
            play = self.executor.play if config.frozen_executor else self.executor.learn
            metrics = play(epoch)
            if self._new >= self._rollout / 4 or not self._has_updated:
                self._update()
            self._new = -self._ages.size  # so that those cannot start an update
        self._weights = Counter(dict(self._weights.most_common(_MAX_PROMPTS)))
        self._greedy.forget()
        return metrics

    def finish(self, folder: Path, progress: Progress) -> None:
        """Write the tuned planner: an adapter, or a table."""
        if not (questions := list(self._weights)):
            raise InputError("The planner made no choice to learn from. Raise --steps.")
        answers = dict(zip(questions, self._greedy.choose(questions), strict=True))
        if self.model is None:
            write_table(folder, answers)
        else:
            distil(self.model, answers, self._weights, folder, self.executor.config, progress)

    def state_dict(self) -> State:
        tensors = self.ppo.state_dict() | optimizer_tensors(self.ppo.optimizer)
        notes = {"prompts": [*self._weights.items()], "advice": [*self._advice.items()]}
        played = {} if self.executor.config.frozen_executor else self.executor.state_dict()
        return played | with_prefix("actor", tensors) | notes

    def load_state_dict(self, state: State) -> None:
        if not self.executor.config.frozen_executor:
            self.executor.load_state_dict(state)
        tensors = under_prefix("actor", state)
        self.ppo.load_state_dict({name: tensors[name] for name in self.ppo.state_dict()})
        restore_optimizer(self.ppo.optimizer, tensors)
        self._weights = Counter({Question(p, tuple(o)): n for (p, o), n in state["prompts"]})
        self._advice = {Question(p, tuple(o)): answer for (p, o), answer in state["advice"]}

    def _observe(self, decision: Decision) -> None:
        place, share = (decision.world, decision.agent), self.settings.team_share
        options: tuple[str, ...]
        if decision.source != ActorPlanner.source:  # a fallback's subgoal was the only option
            options, choice = ("fallback",), 0
        elif decision.choice is None:
            raise InputError(f"The subgoal {quote(decision.text)} must print as its option does.")
        else:
            options, choice = decision.options, decision.choice
        discounts = self.settings.gamma ** np.arange(decision.steps)
        transition = Transition(
            Question(decision.prompt, options),
            choice,
            np.append(numbers_in(decision.obs, self._numbers), self._ages[place]),
            discounts @ decision.rewards @ (1 - share, 0, share),
            decision.steps,
            decision.terminated or decision.truncated,
        )
        self._trajectories.setdefault(place, []).append(transition)
        self._ages[place] = 0 if transition.ends_episode else self._ages[place] + decision.steps
        self._new += 1
        if self._new >= self._rollout:
            self._update()

    def _update(self) -> None:
        trajectories, done = self._trajectories, self.executor.budget.share_done
        met = Counter(t.question for own in trajectories.values() for t in own)
        met = Counter({question: n for question, n in met.items() if len(question.options) > 1})
        self._weights.update({question: n * done**2 for question, n in met.items()})
        self._ask_model([question for question, _ in met.most_common()])
        self.ppo.update(list(trajectories.values()), self._advice, 1 - done, self._explorer.labels)
        self._explorer.forget()
        # The last decision of each agent waits for the value of the next.
        self._trajectories = {
            p: own[-1:] for p, own in trajectories.items() if not own[-1].ends_episode
        }
        self._new, self._has_updated = 0, True

    def _ask_model(self, questions: list[Question]) -> None:
        """Note the untuned model's answers to a few more of the commonest prompts."""
        new = [question for question in questions if question not in self._advice]
        new = new[: min(_ADVICE_PER_UPDATE, _MAX_ADVICE - len(self._advice))]
        if new and self.model is not None and self.settings.advice:
            self._advice.update(zip(new, self.model.choose(*zip(*new, strict=True)), strict=True))
            self._explorer.calls += len(new)
