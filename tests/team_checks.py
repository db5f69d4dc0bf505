"""Checks that every team id must pass."""

import pettingzoo
from pettingzoo.test import parallel_api_test, parallel_seed_test


def check_parallel_api(env_id, **arguments):
    def make():
        return pettingzoo.make("parallel", env_id, max_steps=14, **arguments)

    parallel_api_test(env := make(), num_cycles=20)
    parallel_seed_test(make, num_cycles=20)
    obs, _ = env.reset(seed=0)
    while env.agents:
        obs, *_ = env.step({agent: env.action_space(agent).sample() for agent in env.agents})
        assert all(obs[agent] in env.observation_space(agent) for agent in obs)
        assert env.state() in env.state_space


class KeySpy:
    """Takes a hierarchy's place as planner, and checks that equal keys mean equal questions."""

    def __init__(self, hierarchy):
        self.translator, self.rule, self.questions = hierarchy.translator, hierarchy.planner, {}
        hierarchy.planner = self

    def plan(self, situations):
        for key, situation in zip(self.translator.keys(situations), situations, strict=True):
            question = self.translator.prompt(situation), self.translator.choices(situation)
            assert self.questions.setdefault(key, question) == question
        return self.rule.plan(situations)

    def count_distinct(self):
        assert len({prompt for prompt, _ in self.questions.values()}) == len(self.questions)
        return len(self.questions)
