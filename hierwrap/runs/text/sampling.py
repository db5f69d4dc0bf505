"""Each role's training examples, and a balanced draw of them that fits a budget of tokens."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hierwrap.core.episodes import DONE, Episode
from hierwrap.envs.text.task import TextTask
from hierwrap.policies.executors.text.implicit_q import Transition
from hierwrap.runs.text.samples import executor_samples, planner_samples

Stratum = tuple[str, Hashable]
"""A family of examples, such as a task's, and a kind of decision within it."""

# What is known must still be rehearsed, and a free choice has a loss that no practice removes.
_LOSS_RANGE = 0.1, 0.7


class Example(NamedTuple):
    transition: Transition
    stratum: Stratum
    episode: Episode


def planner_examples(task: TextTask, episode: Episode, whole_plan: bool) -> Iterator[Example]:
    """Yield an example for each subgoal of a demonstration, paid with the points that it won."""
    samples = list(planner_samples(task, episode))
    subgoals = [sample["reply"] for sample in samples]
    plans = task.training.plans(subgoals) if whole_plan else [[i] for i in range(len(samples))]
    samples = [samples[plan[0]] for plan in plans]
    scores = [0, *(step.score for step in episode.steps)]
    previous = ""
    for sample, plan, following in itertools.zip_longest(samples, plans, samples[1:]):
        reward = (scores[following["step"] if following else -1] - scores[sample["step"]]) / 100
        reply = "; ".join(subgoals[i] for i in plan)
        after = following["prompt"] if following else None
        transition = Transition(sample["prompt"], reply, reward, after)
        yield Example(transition, (episode.task, (previous, _verb(reply))), episode)
        previous = _verb(reply)


def executor_examples(task: TextTask, episode: Episode) -> Iterator[Example]:
    """Yield an example for each step. Reaching the subgoal pays 1, on top of the task's reward."""
    for sample in executor_samples(task, episode):
        reply, reward = sample["reply"], sample["env_reward"] + sample["subgoal_reached"]
        following = None if sample["terminal"] else sample["next_prompt"]
        kind = _verb(sample["subgoal"]), _verb(reply), reply.endswith(DONE)
        stratum = (
            (task.training.skill(sample["subgoal"]), kind)
            if sample["expert"]
            else ("mistake", reward < 0)
        )
        yield Example(Transition(sample["prompt"], reply, reward, following), stratum, episode)


def flat_examples(task: TextTask, episode: Episode) -> Iterator[Example]:
    """Yield an example for each step, for an agent that sees the task and no subgoal."""
    memories = task.prompts.memories(episode)
    prompts = [task.prompts.executor(memory, "", age) for age, memory in enumerate(memories)]
    following = [*prompts[1:-1], None if task.training.is_terminal(episode) else prompts[-1]]
    score, previous = 0, ""
    for step, prompt, after in zip(episode.steps, prompts, following, strict=False):
        kind = (previous, _verb(step.action)) if step.expert else step.score < 0
        transition = Transition(prompt, step.action, (step.score - score) / 100, after)
        yield Example(transition, (episode.task, kind), episode)
        score, previous = step.score, _verb(step.action)


def majority_vote(examples: Sequence[Example]) -> list[Example]:
    """Keep each prompt's commonest reply. Balancing would make a lone oddity the rule."""
    replies: dict[str, Counter[str]] = defaultdict(Counter)
    for transition, *_ in examples:
        replies[transition.prompt][transition.action] += 1
    commonest = {prompt: counts.most_common(1)[0][0] for prompt, counts in replies.items()}
    return [e for e in examples if e.transition.action == commonest[e.transition.prompt]]


def stratify(
    examples: Iterable[Example], count_repeats: bool = False
) -> dict[Stratum, list[Example]]:
    """Group the examples: all of them with ``count_repeats``, or else the distinct ones."""
    strata: dict[Stratum, dict[Hashable, Example]] = defaultdict(dict)
    for index, example in enumerate(examples):
        key = index if count_repeats else example.transition
        strata[example.stratum][key] = example
    return {stratum: list(own.values()) for stratum, own in strata.items()}


def balanced(
    examples: Iterable[Example],
    rng: np.random.Generator,
    losses: Mapping[Stratum, float] | None = None,
    shares: Mapping[str, float] | None = None,
    count_repeats: bool = False,
) -> Iterator[Example]:
    """Draw families equally or by ``shares``, and each stratum by the root of its size.

    Otherwise a hundred routine steps would drown the one decision that follows them. Given a
    model's ``losses``, the strata that it gets wrong are drawn more often.

    With ``count_repeats``, an example counts as often as it occurs. Without it, a decision that
    opens every episode with the same prompt counts once, and is seldom drawn.
    """
    strata = stratify(examples, count_repeats)
    groups = list(strata.values())
    cycles = [itertools.cycle([g[i] for i in rng.permutation(len(g))]) for g in groups]
    weights = np.sqrt([len(group) for group in groups])
    families = np.unique([family for family, _ in strata], return_inverse=True)[1]
    weights /= np.bincount(families, weights)[families]
    weights *= [(shares or {}).get(family, 1) for family, _ in strata]
    if losses is not None:
        weights *= np.clip([losses[stratum] for stratum in strata], *_LOSS_RANGE)
    while groups:
        yield next(cycles[rng.choice(len(groups), p=weights / weights.sum())])


def _verb(text: str) -> str:
    return text.partition(" ")[0]
