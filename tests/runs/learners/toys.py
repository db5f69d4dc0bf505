"""Team tasks that are small enough to learn in seconds. Each needs what one method adds."""

import gymnasium as gym
import numpy as np

import hierwrap


class Toy:
    """Two agents in each world, in numpy."""

    agents = ("a", "b")

    def __init__(self, num_envs):
        self.num_envs, self.steps = num_envs, np.zeros(num_envs, int)
        self.rng, self.hidden = np.random.default_rng(0), np.zeros((num_envs, 2), int)

    def reset(self, worlds, seed):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.steps[worlds], self.hidden[worlds] = 0, self.rng.integers(2, size=(worlds.sum(), 2))
        return self.observe(), {"hidden": self.hidden.copy()}

    def step(self, actions, worlds=True):
        team_reward, won = self.judge(np.asarray(actions))
        self.steps += worlds
        rewards = np.float32(team_reward)[:, None].repeat(2, axis=1)
        ended = (self.steps == self.length) & worlds
        info = {"is_success": won, "hidden": self.hidden.copy()}
        return self.observe(), rewards, ended, np.zeros_like(ended), info


class Cue(Toy):
    """Each agent must repeat its own cue, which it sees only at the first step."""

    observation_space = gym.spaces.Box(0, 1, (2,))

    def __init__(self, num_envs, length, continuous):
        super().__init__(num_envs)
        self.length = length
        self.action_space = gym.spaces.Box(-1, 1, (1,)) if continuous else gym.spaces.Discrete(2)

    def observe(self):
        return np.eye(2, dtype=np.float32)[self.hidden] * (self.steps == 0)[:, None, None]

    def judge(self, actions):
        right = (actions.reshape(-1, 2) > 0) == self.hidden
        return right.mean(axis=1) * (self.steps == self.length - 1), right.all(axis=1)


class MaskedCue(Cue):
    """A third action is forbidden, and raises."""

    def __init__(self, num_envs):
        super().__init__(num_envs, 1, False)
        self.action_space = gym.spaces.Discrete(3)
        self.observation_space = gym.spaces.Dict(
            observation=Cue.observation_space, action_mask=gym.spaces.MultiBinary(3)
        )

    def observe(self):
        mask = np.tile(np.int8([1, 1, 0]), (self.num_envs, 2, 1))
        return {"observation": super().observe(), "action_mask": mask}

    def judge(self, actions):
        assert (actions < 2).all()
        return super().judge(actions)


class TwoStepGame(Toy):
    """Rashid et al., 2018, section 5. The first agent picks the game, and then both play it."""

    length, payoffs = 2, np.array([[[7, 7], [7, 7]], [[0, 1], [1, 8]]])
    observation_space, action_space = gym.spaces.Box(0, 1, (5,)), gym.spaces.Discrete(2)

    def observe(self):
        stage = np.eye(3)[np.where(self.steps == 0, 0, 1 + self.hidden[:, 0])]
        names = np.broadcast_to(np.eye(2), (self.num_envs, 2, 2))
        return np.concatenate([stage[:, None].repeat(2, axis=1), names], axis=2, dtype=np.float32)

    def judge(self, actions):
        payoff = self.payoffs[self.hidden[:, 0], actions[:, 0], actions[:, 1]] * (self.steps == 1)
        self.hidden[self.steps == 0] = actions[self.steps == 0]
        return payoff, payoff == 8


class Orders(Cue):
    """Only the planner knows the cue, so an executor wins by reading its subgoal or by luck."""

    def observe(self):
        return np.zeros((self.num_envs, 2, 2), np.float32)


class Windfall(Cue):
    """A windfall, which only the global state shows, drowns the reward for the cue.

    A critic that reads the state subtracts it. One that reads an agent's observation cannot.
    """

    state_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, num_envs):
        super().__init__(num_envs, 1, False)
        self.luck = np.zeros(num_envs)

    def reset(self, worlds, seed):
        start = super().reset(worlds, seed)
        self.luck[worlds] = self.rng.choice([-1, 1], worlds.sum())
        return start

    def state(self):
        return np.float32(self.luck[:, None])

    def observe(self):
        return np.eye(2, dtype=np.float32)[self.hidden]

    def judge(self, actions):
        reward, won = super().judge(actions)
        return self.luck + 0.02 * reward, won


def wrap(worlds):
    return hierwrap.BatchedSubgoalWrapper(worlds, "none", channel=hierwrap.OneHotChannel(["x"]))


def cue(num_envs, device, planner="none", length=1, continuous=False, masked=False):
    return wrap(MaskedCue(num_envs) if masked else Cue(num_envs, length, continuous))


def orders(num_envs, device, planner="rule", continuous=False):
    def rule(obs, info):
        return ["down", "up"][info["hidden"]]

    return hierwrap.BatchedSubgoalWrapper(Orders(num_envs, 1, continuous), planner, rule=rule)


hierwrap.register("Cue-v0", cue, team=True)
hierwrap.register("Orders-v0", orders, team=True)
hierwrap.register("Windfall-v0", lambda num_envs, device: wrap(Windfall(num_envs)), team=True)
hierwrap.register("TwoStepGame-v0", lambda num_envs, device: wrap(TwoStepGame(num_envs)), team=True)
