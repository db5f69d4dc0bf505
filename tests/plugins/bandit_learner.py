"""A way for a planner to learn, in one file: an ε-greedy bandit for each prompt."""

import hierwrap
from hierwrap.policies.planners.learner import PlannerLearner


class Bandit(PlannerLearner):
    def __init__(self, setup, epsilon=0.3):
        super().__init__(setup)
        self.epsilon = epsilon
        self.values = {}  # a running mean of the reward, by prompt and then by option

    def plan(self, situations):
        return [self.choose(situation) for situation in situations]

    def choose(self, situation):
        options = self.translator.choices(situation)
        values = self.values.get(self.translator.prompt(situation), {})
        choice = max(options, key=lambda option: values.get(option, 0))
        if self.explore and situation.rng.random() < self.epsilon:
            choice = options[situation.rng.integers(len(options))]
        return self.translator.read(choice, situation)

    def update(self, decisions):
        for decision in decisions:
            values = self.values.setdefault(decision.prompt, {})
            old_value = values.get(decision.text, 0)
            values[decision.text] = old_value + 0.1 * (decision.env_reward - old_value)

    def state_dict(self):
        return {"values": self.values}

    def load_state_dict(self, state):
        self.values = state["values"]


hierwrap.register_planner_learner("bandit", Bandit, summary="an ε-greedy bandit for each prompt")
