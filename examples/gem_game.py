"""Registers a text game of GEM (`pip install gem-llm`), and plays it under a planner.

With ``--import examples/gem_game.py``, the commands check, data, train and eval take the id too.
"""

import re

import gem
import gymnasium as gym

import hierwrap

HINT = re.compile(r"(higher|lower) than (\d+)")


class Gem(gym.Env):
    """Makes any GEM environment a Gymnasium one. GEM's ``reset`` takes no options."""

    def __init__(self, name):
        self.game = gem.make(name)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.game.reset(seed=int(self.np_random.integers(2**31)))

    def step(self, action):
        return self.game.step(action)


class Guessing(Gem):
    """Guess a number up to 10. GEM wants a reply such as ``\\boxed{5}``, which T5 cannot write."""

    def __init__(self):
        super().__init__("game:GuessTheNumber-v0-easy")

    def reset(self, *, seed=None, options=None):
        _, info = super().reset(seed=seed)
        self.hints = []
        return "Guess my number, from 1 to 10, in four turns.", {**info, "hints": []}

    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(f"\\boxed{{{action}}}")
        self.hints += HINT.findall(obs)
        # The game also pays for a near miss, so its reward does not tell success.
        has_won = obs.startswith("Congratulations")
        info = {**info, "hints": list(self.hints), "is_success": has_won}
        return obs, reward, terminated, truncated, info


def expert(obs, info):
    """Return a subgoal and an action: the range that is left, and its middle."""
    low = max([1] + [int(guess) + 1 for way, guess in info["hints"] if way == "higher"])
    high = min([10] + [int(guess) - 1 for way, guess in info["hints"] if way == "lower"])
    return f"search from {low} to {high}", str((low + high) // 2)


hierwrap.register_text("GemGuessing-v0", Guessing, expert, max_steps=4, max_score=1)

if __name__ == "__main__":
    env = gym.make("GemGuessing-v0", planner="rule")
    obs, info = env.reset(seed=0)
    is_over = False
    while not is_over:
        _, action = expert(obs, info)
        print(f"{info['subgoal']}: {action}")
        obs, reward, terminated, truncated, info = env.step(f"{action} [done]")
        is_over = terminated or truncated
    print("won:", info["is_success"])
