"""The tuning method ``hashed-actor``: a small network learns in a language model's place.

The network, called the actor, reads a hashed bag of the prompt's words and is trained by PPO on the
task's reward (see ``ppo.py``). The pretrained model only guides its exploration. At the end the
actor's choices are distilled into the model, or written to a lookup table.

*Advice* is the pretrained model's answer to a prompt, toward which the actor explores. A *label* is
the answer of the environment's rule, which the actor copies during a warm start.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path

import numpy as np
import torch

from hierwrap.core.decisions import Decision
from hierwrap.core.errors import InputError, quote
from hierwrap.core.llm_planner import LLMPlanner
from hierwrap.core.parts import Planner, Translator
from hierwrap.core.prompt_features import numbers_in
from hierwrap.core.questions import Labels, Question
from hierwrap.core.scene import Situations
from hierwrap.core.specs import LocalModel
from hierwrap.core.subgoals import Plan
from hierwrap.policies.planners.controls import OptionPlanner, TablePlanner, write_table
from hierwrap.policies.planners.learner import Distillation, PlannerLearner, PlannerSetup
from hierwrap.policies.planners.ppo import OptionActor, PlannerPPO, SubgoalTransition
from hierwrap.policies.storage import (
    optimizer_tensors,
    restore_optimizer,
    under_prefix,
    with_prefix,
)
from hierwrap.policies.training import State

_PROMPTS_PER_PASS = 256
_MAX_REMEMBERED_PROMPTS = 4096
_ADVICE_PER_UPDATE = 32
_MAX_ADVICE = 256
"""The most prompts that the pretrained model is asked in a whole run."""

AgentKey = tuple[int, int]
"""The index of a world, and that of an agent in it."""


class ActorPlanner(OptionPlanner):
    """Samples an option from the actor if ``explores`` is true, or takes the likeliest if not."""

    source = "actor"

    def __init__(self, translator: Translator, actor: OptionActor, explores: bool) -> None:
        super().__init__(translator)
        self._actor = actor
        self._explores = explores
        self._cache: dict[Question, np.ndarray] = {}

    def clear_cache(self) -> None:
        """Drop the cached probabilities, as the actor has changed."""
        self._cache.clear()

    def choose(
        self, questions: Sequence[Question], rngs: Sequence[np.random.Generator] = ()
    ) -> list[str]:
        self._compute_probabilities(questions)
        choices = []
        for index, question in enumerate(questions):
            scores = self._cache[question][: len(question.options)]  # without the padding
            if self._explores:
                # The Gumbel-max trick: after division by exponential noise, the best is a sample.
                scores = scores / rngs[index].exponential(size=len(scores))
            choices.append(question.options[scores.argmax()])
        return choices

    @torch.no_grad()
    def _compute_probabilities(self, questions: Sequence[Question]) -> None:
        """Cache the options' probabilities for each question that is not cached yet."""
        new = [question for question in dict.fromkeys(questions) if question not in self._cache]
        for start in range(0, len(new), _PROMPTS_PER_PASS):
            batch = new[start : start + _PROMPTS_PER_PASS]
            prompts, options = self._actor.encode(batch)
            probabilities = self._actor(prompts, options).exp().numpy()
            self._cache.update(zip(batch, probabilities, strict=True))


class HashedActorLearner(PlannerLearner):
    """Turns decisions into PPO's transitions, and keeps the prompts that distillation needs."""

    def __init__(self, setup: PlannerSetup) -> None:
        super().__init__(setup)
        self.source = ActorPlanner.source
        self._model = _tunable_model(setup.planner)
        # The critic reads the observation's numbers, and the step of the episode.
        self._ppo = PlannerPPO(setup.observation_size + 1, self.settings)
        self._explorer = ActorPlanner(self.translator, self._ppo.actor, explores=True)
        self._prompt_weights: dict[Question, float] = {}
        """How often each prompt was met. Later decisions count more."""
        self._advice: dict[Question, str] = {}
        """The pretrained model's answers to the commonest prompts."""

    def plan(self, situations: Situations) -> list[Plan]:
        return self._explorer.plan(situations)

    def begin_epoch(self) -> None:
        """Drop the unfinished episodes and the labels, as all worlds start new episodes."""
        self._trajectories: dict[AgentKey, list[SubgoalTransition]] = {}
        self._episode_steps: defaultdict[AgentKey, int] = defaultdict(int)
        self._labels: Labels = {}

    def on_open(self, decision: Decision) -> None:
        """Count a decision's label as soon as the decision is made, before it has any reward."""
        if decision.label is not None:
            question = Question(decision.prompt, decision.options)
            self._labels.setdefault(question, Counter())[decision.label] += 1

    def update(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            self._add_transition(decision)
        trajectories = list(self._trajectories.values())

        counts = Counter[Question]()
        for trajectory in trajectories:
            counts.update(step.question for step in trajectory if len(step.question.options) > 1)
        for question, count in counts.items():
            earlier_weight = self._prompt_weights.get(question, 0)
            # Later decisions weigh more, as they show which prompts the final policy will meet.
            self._prompt_weights[question] = earlier_weight + count * self.share_done**2
        self._ask_for_advice([question for question, _ in counts.most_common()])

        share_left = 1 - self.share_done
        self._ppo.update(trajectories, self._advice, share_left, self._labels)
        self._explorer.clear_cache()

        # In an unfinished episode, an agent's last transition is kept for the next update. It has
        # not been learnt from, as its advantage needs the value of the transition after it.
        self._trajectories = {
            agent: trajectory[-1:]
            for agent, trajectory in self._trajectories.items()
            if not trajectory[-1].ends_episode
        }

    def end_epoch(self) -> None:
        commonest_first = sorted(self._prompt_weights.items(), key=itemgetter(1), reverse=True)
        self._prompt_weights = dict(commonest_first[:_MAX_REMEMBERED_PROMPTS])

    def for_evaluation(self, translator: Translator) -> ActorPlanner:
        return ActorPlanner(translator, self._ppo.actor, explores=False)

    def save(self, folder: Path) -> Distillation | None:
        """Return the actor's choices for the model to be taught, or write them as a table."""
        questions = list(self._prompt_weights)
        if not questions:
            raise InputError("The planner made no choice to learn from. Raise --steps.")
        choices = self.for_evaluation(self.translator).choose(questions)
        answers = dict(zip(questions, choices, strict=True))
        if self._model is None:
            write_table(folder, answers)
            return None
        return Distillation(self._model, answers, self._prompt_weights)

    def state_dict(self) -> State:
        tensors = self._ppo.state_dict() | optimizer_tensors(self._ppo.optimizer)
        return {
            **with_prefix("actor", tensors),
            "prompts": list(self._prompt_weights.items()),
            "advice": list(self._advice.items()),
        }

    def load_state_dict(self, state: State) -> None:
        tensors = under_prefix("actor", state)
        self._ppo.load_state_dict({name: tensors[name] for name in self._ppo.state_dict()})
        restore_optimizer(self._ppo.optimizer, tensors)
        self._prompt_weights = {}
        for (prompt, options), weight in state["prompts"]:
            self._prompt_weights[Question(prompt, tuple(options))] = weight
        self._advice = {}
        for (prompt, options), answer in state["advice"]:
            self._advice[Question(prompt, tuple(options))] = answer

    def _add_transition(self, decision: Decision) -> None:
        """Append a decision that has ended to its agent's trajectory."""
        if decision.source != self.source:
            # The fallback chose. As a question with one option, it trains the critic alone.
            question = Question(decision.prompt, ("fallback",))
            choice = 0
        elif decision.choice is None:
            raise InputError(f"The subgoal {quote(decision.text)} must print as its option does.")
        else:
            question = Question(decision.prompt, decision.options)
            choice = decision.choice

        agent = decision.world, decision.agent
        numbers = numbers_in(decision.obs, self.setup.observation_size)
        discounts = self.settings.gamma ** np.arange(decision.steps)
        # Decision.rewards is [steps, 3]: the agent's task reward, its subgoal reward, and the
        # team's mean task reward. The planner does not learn from the subgoal reward.
        column_weights = 1 - self.settings.team_share, 0, self.settings.team_share
        ends_episode = decision.terminated or decision.truncated
        transition = SubgoalTransition(
            question=question,
            choice=choice,
            numbers=np.append(numbers, self._episode_steps[agent]),
            reward=discounts @ decision.rewards @ column_weights,
            steps=decision.steps,
            ends_episode=ends_episode,
        )
        self._trajectories.setdefault(agent, []).append(transition)
        if ends_episode:
            self._episode_steps[agent] = 0
        else:
            self._episode_steps[agent] += decision.steps

    def _ask_for_advice(self, commonest_first: list[Question]) -> None:
        """Note the pretrained model's answers to a few more prompts."""
        if self._model is None or not self.settings.advice:
            return
        room = min(_ADVICE_PER_UPDATE, _MAX_ADVICE - len(self._advice))
        unasked = [question for question in commonest_first if question not in self._advice]
        new = unasked[:room]
        if not new:
            return
        prompts = [question.prompt for question in new]
        options = [question.options for question in new]
        self._advice.update(zip(new, self._model.choose(prompts, options), strict=True))
        self.calls += len(new)


def _tunable_model(planner: Planner | None) -> LocalModel | None:
    """Return the planner's language model, or ``None`` for a table. Refuse any other planner."""
    if isinstance(planner, LLMPlanner) and isinstance(planner.llm, LocalModel):
        return planner.llm
    if isinstance(planner, TablePlanner):
        return None
    raise InputError("Only a local model can be tuned. Give --planner hf:..., lora:... or table.")
