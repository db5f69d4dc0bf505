"""Trains an executor by a PPO loop of your own, in one file, in the style of CleanRL.

hierwrap only supplies the vector environment. Its observations hold the subgoal, and its rewards
hold the subgoal reward, so the loop need not know that there is a planner.
"""

import sys

import gymnasium as gym
import shop_tasks  # noqa: F401 (it registers Shop-v0)
import torch
from torch import nn
from torch.distributions import Categorical

WORLDS = 16
ROLLOUT = 16
UPDATES = 25 if "--quick" in sys.argv else 40
PASSES = 4
GAMMA = 0.9
GAE_LAMBDA = 0.9
CLIP = 0.2

# In the mode SAME_STEP, every step is a real transition, even one that ends an episode.
envs = gym.make_vec("Shop-v0", WORLDS, autoreset_mode="SameStep", planner="random")
space = envs.single_observation_space


def features_of(observations):
    """Return some worlds' observations, each with its subgoal, as ``[worlds, features]``."""
    rows = [torch.tensor(gym.spaces.flatten(space, obs)) for obs in observations]
    return torch.stack(rows).float()


def each_world(obs):
    return gym.vector.utils.iterate(envs.observation_space, obs)


def network(outputs):
    return nn.Sequential(
        nn.Linear(gym.spaces.flatdim(space), 64), nn.Tanh(), nn.Linear(64, outputs)
    )


torch.manual_seed(0)
actor = network(envs.single_action_space.n)
critic = network(1)
optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=3e-3)
obs, _ = envs.reset(seed=0)

for _ in range(UPDATES):
    steps = []
    subgoal_rewards = []
    with torch.no_grad():
        for _ in range(ROLLOUT):
            features = features_of(each_world(obs))
            policy = Categorical(logits=actor(features))
            action = policy.sample()
            obs, reward, terminated, truncated, info = envs.step(action.numpy())

            # A world that has ended shows its next episode already, and its last state is in info.
            next_observations = list(each_world(obs))
            for world in (terminated | truncated).nonzero()[0]:
                next_observations[world] = info["final_obs"][world]
            next_value = critic(features_of(next_observations))[:, 0] * torch.tensor(~terminated)
            value = critic(features)[:, 0]
            td_error = torch.tensor(reward).float() + GAMMA * next_value - value
            goes_on = torch.tensor(~(terminated | truncated))
            steps.append((features, action, policy.log_prob(action), value, td_error, goes_on))
            subgoal_rewards.append(info["final_info"]["subgoal_reward"].mean())

    columns = map(torch.stack, zip(*steps, strict=True))
    features, actions, old_log_probs, values, advantages, goes_on = columns
    for step in reversed(range(ROLLOUT - 1)):  # turns the TD errors into GAE's advantages
        advantages[step] += GAMMA * GAE_LAMBDA * goes_on[step] * advantages[step + 1]
    returns = values + advantages
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

    for _ in range(PASSES):
        policy = Categorical(logits=actor(features))
        ratios = (policy.log_prob(actions) - old_log_probs).exp()
        clipped = ratios.clamp(1 - CLIP, 1 + CLIP)
        policy_loss = -torch.minimum(ratios * advantages, clipped * advantages).mean()
        value_loss = (critic(features)[..., 0] - returns).square().mean()
        optimizer.zero_grad()
        (policy_loss + 0.5 * value_loss - 0.01 * policy.entropy().mean()).backward()
        optimizer.step()

envs.close()
print(f"subgoal reward of an episode, at most 1: {sum(subgoal_rewards) / ROLLOUT:.1f}")
