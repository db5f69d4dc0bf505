"""Small environments, and one way to drive each kind of wrapper."""

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

import hierwrap
from hierwrap.core.arrays import map_tree, to_numpy
from hierwrap.wrappers.stack import stack

LEFT, STAY, RIGHT = range(3)
END = 9
PLACES = gym.spaces.Box(-99, 99, (1,), np.float32)
PARTS = {
    "describe": lambda obs, info: f"You are at {obs[0]:.0f}.",
    "options": lambda obs, info: ["-3", "0", "3", "9"],
    "progress": lambda subgoal, obs, info: -abs(obs[0] - int(subgoal)),
    "reached": lambda subgoal, obs, info: obs[0] == int(subgoal),
}


class Corridor(gym.Env):
    """Starts at 0, and is won at END."""

    observation_space = PLACES
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return np.float32([0]), {}

    def step(self, action):
        self.place += action - 1
        won = bool(self.place == END)
        return np.float32([self.place]), float(won), won, False, {"is_success": won}


class Corridors(ParallelEnv):
    """A corridor for each agent. One that wins leaves; a late one joins at its step."""

    metadata = {"render_modes": ["ansi"], "name": "corridors"}  # noqa: RUF012
    render_mode = "ansi"

    def __init__(self, agents=("a",), late=None):
        self.possible_agents = list(agents)
        self.late = late or {}
        self.worlds = {agent: Corridor() for agent in agents}
        self.state_space = gym.spaces.Box(-99, 99, (len(agents),), np.float32)

    def observation_space(self, agent):
        return PLACES

    def action_space(self, agent):
        return Corridor.action_space

    def reset(self, seed=None, options=None):
        self.steps = 0
        self.agents = [a for a in self.possible_agents if a not in self.late]
        starts = {agent: world.reset() for agent, world in self.worlds.items()}
        return {a: starts[a][0] for a in self.agents}, {a: {} for a in self.agents}

    def step(self, actions):
        self.steps += 1
        outcomes = {agent: self.worlds[agent].step(actions[agent]) for agent in self.agents}
        for agent in (a for a, step in self.late.items() if step == self.steps):
            outcomes[agent] = self.worlds[agent].step(STAY)
        self.agents = [agent for agent, outcome in outcomes.items() if not outcome[2]]
        return tuple({agent: o[i] for agent, o in outcomes.items()} for i in range(5))

    def state(self):
        return np.float32([world.place for world in self.worlds.values()])

    def render(self):
        return str(self.state())


class OneAgent:
    """Shows a PettingZoo or batched wrapper with one agent as Gymnasium would."""

    def __init__(self, env):
        self.env = env
        self.hierarchy = env.hierarchy
        self.batched = hasattr(env, "num_envs")

    def reset(self, seed=None):
        return tuple(map(self._of_the_agent, self.env.reset(seed=seed)))

    def step(self, action):
        if self.batched:
            return tuple(
                map(self._of_the_agent, self.env.step(np.array([[action]]), autoreset=False))
            )
        return tuple(map(self._of_the_agent, self.env.step({"a": action})))

    def _of_the_agent(self, part):
        if not self.batched:
            return part["a"]
        return map_tree(lambda leaf: to_numpy(leaf)[(0, 0)[: leaf.ndim]], part)


def corridor(kind, planner, **arguments):
    arguments = {"planner": planner} | PARTS | arguments
    if kind == "gymnasium":
        return hierwrap.SubgoalWrapper(Corridor(), **arguments)
    team = hierwrap.ParallelSubgoalWrapper(Corridors(), **arguments)
    return OneAgent(team if kind == "pettingzoo" else stack([team]))


WRAPPER_KINDS = ["gymnasium", "pettingzoo", "batched"]


class Script:
    """A language model that gives its replies in turn, round and round, and keeps the prompts."""

    def __init__(self, *replies):
        self.replies = replies
        self.prompts = []

    def __call__(self, prompt):
        self.prompts.append(prompt)
        reply = self.replies[(len(self.prompts) - 1) % len(self.replies)]
        if isinstance(reply, Exception):
            raise reply
        return reply


def obedient(obs):
    """A scripted VMAS executor that pushes straight at its subgoal."""
    push = obs["subgoal"] / obs["subgoal"].abs().amax(-1, keepdim=True).clamp(min=1e-6)
    axes = (push < -0.4) * 1 + (push > 0.4) * 2
    return axes[..., 0] * 3 + axes[..., 1]
