"""Turns a planner's decisions into the prompts and the rewards that TRL's GRPOTrainer takes.

A *problem* is one prompt of an episode, with the replies that came before it. GRPO samples several
replies to it. Each is scored by playing the episode again over the frozen executor: the earlier
replies are repeated, the new one is given, and the *base planner* makes the later decisions. So the
model learns to improve on the base planner, as in policy iteration by rollouts.

Only TRL's stable interface is used. It has not been run with DeepSpeed or vLLM.
"""

import contextlib
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from datasets import Dataset

from hierwrap.core.abilities import implements
from hierwrap.core.arrays import to_numpy
from hierwrap.core.decisions import Decision
from hierwrap.core.errors import InputError, check_count, quote
from hierwrap.core.llm import LLM, ChoiceLLM, Conversation
from hierwrap.core.specs import make_llm
from hierwrap.runs.config import Config
from hierwrap.runs.playground import trained_playground
from hierwrap.runs.progress import progress_bars
from hierwrap.runs.rollout import BatchStep

_COST_OF_REWORDING = 0.1
"""What a reply loses if it names an option in other words, as a share of the returns' range.

``lora:`` scores the options as they are written, so the model must learn to write them so.
"""
_COST_OF_REJECTION = 0.2
"""How far a rejected reply lies below the lowest return, as a share of the returns' range."""


class _Exchange(NamedTuple):
    """A prompt with its options, if it has any, its reply, and the steps that came before it."""

    prompt: str
    options: Sequence[str] | None
    reply: str
    step: int


class _Script:
    """A language model that gives some replies in turn, and then lets the base planner answer.

    Attributes:
        steps: The steps of the episode so far, which the player counts.
        exchanges: All that has been asked and answered in the episode.
    """

    takes_turns = True
    """A team is asked agent by agent, as it will be when the trained adapter plans."""

    def __init__(self, base: LLM | None) -> None:
        self._base = base
        self.start(episode=0, replies=())

    def start(self, episode: int, replies: Sequence[str]) -> None:
        self.steps = 0
        self.exchanges: list[_Exchange] = []
        self._replies = replies
        self._episode = episode

    def __call__(self, prompt: str) -> str:
        return self._answer(prompt, options=None)

    def choose(self, prompts: Sequence[str], options: Sequence[Sequence[str]]) -> list[str]:
        return list(map(self._answer, prompts, options))

    def _answer(self, prompt: str, options: Sequence[str] | None) -> str:
        index = len(self.exchanges)
        reply = self._replies[index] if index < len(self._replies) else self._ask(prompt, options)
        # A dataset keeps no subclass of str, such as CutOff, so a replay would read it differently.
        reply = str(reply)
        self.exchanges.append(_Exchange(prompt, options, reply, self.steps))
        return reply

    def _ask(self, prompt: str, options: Sequence[str] | None) -> str:
        base = self._base
        if base is None:
            if options is None:
                raise InputError(
                    "These prompts have no options to draw from. Give to_trl a language model as "
                    'its planner, such as planner="hf:MODEL".'
                )
            # All replies to a problem meet the same later draws, which makes them comparable.
            rng = np.random.default_rng([self._episode, len(self.exchanges)])
            return options[int(rng.integers(len(options)))]
        if options is not None and implements(base, ChoiceLLM):
            return base.choose([prompt], [options])[0]
        return base(prompt)


class PlannerProblems:
    """What ``hierwrap.to_trl`` returns. Use it in a ``with`` block, or call ``close``.

    Args:
        config: The run's config for evaluation.
        run: The folder of the executor's weights, or ``None`` for shipped adapters.
        planner: The base planner.
    """

    def __init__(self, config: Config, run: Path | None, planner: str | LLM) -> None:
        self._script = _Script(_base_planner(planner))
        self._gamma = config.tuning.gamma
        self._resources = contextlib.ExitStack()
        playground = trained_playground(config, run, self._script)
        self._playground = self._resources.enter_context(playground)
        self._lowest_return = np.inf
        self._highest_return = -np.inf

    def dataset(self, episodes: int, per_episode: int = 4) -> Dataset:
        """Play training episodes under the base planner, and return their prompts as problems.

        Args:
            episodes: How many episodes to play.
            per_episode: The most problems to draw from each.

        Returns:
            The columns ``prompt``, as a conversation of one turn, and those that ``reward`` needs.
            ``completion`` is the base planner's reply, from which SFTTrainer can teach the format.
        """
        check_count("episodes", episodes)
        check_count("per_episode", per_episode)
        rows = []
        with progress_bars() as progress:
            for episode in range(episodes):
                rows += self._problems_of(episode, per_episode)
                progress("problems", episode + 1, episodes)
        if not rows:
            raise InputError("The planner was never asked. Give the wrapper describe=.")
        return Dataset.from_list(rows)

    def reward(
        self,
        prompts: Sequence[Conversation],
        completions: Sequence[Conversation],
        episode: Sequence[int],
        earlier_replies: Sequence[Sequence[str]],
        **_: Any,
    ) -> list[float]:
        """Return the reward of each completion. This is the function for ``reward_funcs``.

        It is the task's return from that decision on, discounted by ``tuning.gamma`` for each step.
        A reply that is rejected gets less than any return so far.
        """
        attempts = []
        for index, completion in enumerate(completions):
            replies = (*earlier_replies[index], completion[-1]["content"].strip())
            attempts.append((episode[index], prompts[index][-1]["content"], replies))
        outcomes = {attempt: self._try(*attempt) for attempt in dict.fromkeys(attempts)}

        span = (self._highest_return - self._lowest_return) or 1
        rewards = []
        for attempt in attempts:
            value, is_reworded = outcomes[attempt]
            if value is None:
                rewards.append(self._lowest_return - _COST_OF_REJECTION * span)
            else:
                rewards.append(value - _COST_OF_REWORDING * span * is_reworded)
        return rewards

    def close(self) -> None:
        """Close the environment."""
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _problems_of(self, episode: int, most: int) -> list[dict[str, Any]]:
        step_rewards, _ = self._play(episode, replies=())
        exchanges = self._script.exchanges
        replies = [exchange.reply for exchange in exchanges]
        # With one option, all the replies would be worth the same.
        has_choice = [each.options is None or len(each.options) > 1 for each in exchanges]
        drawn = np.random.default_rng(episode).permutation(np.flatnonzero(has_choice))[:most]
        rows = []
        for index in sorted(drawn):
            # The base planner's own return belongs to the known range of returns.
            self._return_from(exchanges[index].step, step_rewards)
            row = {
                "prompt": [{"role": "user", "content": exchanges[index].prompt}],
                "completion": [{"role": "assistant", "content": replies[index]}],
                "episode": episode,
                "earlier_replies": replies[:index],
            }
            rows.append(row)
        return rows

    def _try(self, episode: int, prompt: str, replies: Sequence[str]) -> tuple[float | None, bool]:
        """Return the last reply's return, or ``None`` if it is rejected, and whether it rewords."""
        step_rewards, rejected = self._play(episode, replies)
        index = len(replies) - 1
        exchanges = self._script.exchanges
        if index >= len(exchanges) or exchanges[index].prompt != prompt:
            raise InputError(
                f"Playing an episode again did not lead to its prompt {quote(prompt)}. Make the "
                "environment repeat itself under reset(seed=...), and use this object's dataset."
            )
        exchange = exchanges[index]
        value = self._return_from(exchange.step, step_rewards)
        is_reworded = exchange.options is not None and exchange.reply not in exchange.options
        if (prompt, exchange.reply) in rejected:
            return None, is_reworded
        return value, is_reworded

    def _play(
        self, episode: int, replies: Sequence[str]
    ) -> tuple[list[float], set[tuple[str, str]]]:
        """Play an episode. Return its rewards, and each prompt with a reply that was rejected."""
        script = self._script
        script.start(episode, replies)
        step_rewards: list[float] = []
        rejected: set[tuple[str, str]] = set()

        def note_rejections(decision: Decision) -> None:
            exchanges = decision.exchanges
            rejected.update((each.prompt, each.reply) for each in exchanges if each.rejection)

        def goes_on(step: BatchStep) -> bool:
            if step.actions is not None:
                step_rewards.append(float(to_numpy(step.info["env_reward"]).mean()))
            script.steps += 1  # the next prompts are asked within the coming step, after its reward
            return True

        hierarchy = self._playground.batch.hierarchy
        with hierarchy.listen(on_open=note_rejections, exchanges=True), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*So the fallback decides")
            self._playground.play(episode, goes_on)
        return step_rewards, rejected

    def _return_from(self, step: int, step_rewards: Sequence[float]) -> float:
        """Return the discounted return after some steps, and widen the known range of returns."""
        later = np.array(step_rewards[step:])
        value = float(later @ self._gamma ** np.arange(len(later)))
        self._lowest_return = min(self._lowest_return, value)
        self._highest_return = max(self._highest_return, value)
        return value


def _base_planner(planner: str | LLM) -> LLM | None:
    """Return the language model that a spec or a callable is, or ``None`` for ``"random"``."""
    if isinstance(planner, str) and planner.strip().lower() == "random":
        return None
    llm = make_llm(planner) if isinstance(planner, str) else planner
    if not callable(llm):
        raise InputError(f'planner={quote(planner)} must be "random" or a language model.')
    return llm
