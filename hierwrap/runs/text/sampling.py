"""Turns episodes into each role's RL transitions, and draws a balanced stream of them.

Most steps of a demonstration are routine. A uniform draw would spend a small budget of tokens on
those, and miss the rare decisions that matter, so `balanced` draws by stratum. A *stratum* is a set
of like examples, such as the planner's replies in one task that follow "go" with "open".

A *role* is the planner or the executor. A *sample* is a row of that role's dataset: a dict with a
``prompt``, its ``reply`` and the index of its ``step``. An executor's reply ends with ``DONE`` if
it is its subgoal's last action. A subgoal's *skill* is its family, by default its first word.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hierwrap.core.episodes import DONE, Episode, verb_of
from hierwrap.envs.text.task import TextTask
from hierwrap.policies.multi2.implicit_q import Transition
from hierwrap.runs.text.samples import executor_samples, planner_samples

Stratum = tuple[str, Hashable]
"""A family of examples, such as those of one task, and a kind of decision within that family."""

# A stratum's loss is clipped to this range before it weights the draw. The floor keeps rehearsing
# what a model knows. The ceiling holds back decisions with several equally good answers, whose loss
# no training removes.
_MIN_LOSS = 0.1
_MAX_LOSS = 0.7


class Example(NamedTuple):
    """A transition, with the stratum that it is drawn in and the episode that it comes from.

    Attributes:
        is_mistake: Whether its action was injected noise, which must not be cloned.
    """

    transition: Transition
    stratum: Stratum
    episode: Episode
    is_mistake: bool = False


def planner_examples(task: TextTask, episode: Episode, whole_plan: bool) -> Iterator[Example]:
    """Yield an example for each reply of the planner in an episode.

    The reward is the gain in score until the next reply, over 100.

    Args:
        whole_plan: Whether a reply lists several subgoals, instead of only the next.
    """
    samples = list(planner_samples(task, episode))
    subgoals = [sample["reply"] for sample in samples]
    if not subgoals:
        return
    if whole_plan:
        plans = task.training.plans(subgoals)
    else:
        plans = [range(index, index + 1) for index in range(len(subgoals))]
    # Each plan is the range of the subgoals in one reply, and is asked for at the first of them.
    decisions = [samples[plan[0]] for plan in plans]
    scores_before = [0, *(step.score for step in episode.steps)]

    previous_verb = ""
    for plan, decision, following in itertools.zip_longest(plans, decisions, decisions[1:]):
        reply = "; ".join(subgoals[index] for index in plan)
        end_step = following["step"] if following else len(episode.steps)
        reward = (scores_before[end_step] - scores_before[decision["step"]]) / 100
        next_prompt = following["prompt"] if following else None
        transition = Transition(decision["prompt"], reply, reward, next_prompt)
        kind = (previous_verb, task.training.kind_of_reply(reply))
        yield Example(transition, (episode.task, kind), episode)
        previous_verb = verb_of(reply)


def executor_examples(task: TextTask, episode: Episode) -> Iterator[Example]:
    """Yield an example for each step. Reaching the subgoal adds 1 to the environment's reward."""
    for sample in executor_samples(task, episode):
        reply = sample["reply"]
        reward = sample["env_reward"] + sample["subgoal_reached"]
        next_prompt = None if sample["terminal"] else sample["next_prompt"]
        stratum: Stratum
        if sample["expert"]:
            subgoal_kind = task.training.kind_of_subgoal(sample["subgoal"])
            kind = (subgoal_kind, verb_of(reply), reply.endswith(DONE))
            stratum = (task.training.skill(sample["subgoal"]), kind)
        else:
            # Random actions form one family, split by whether they lost points.
            stratum = ("mistake", reward < 0)
        transition = Transition(sample["prompt"], reply, reward, next_prompt)
        yield Example(transition, stratum, episode, is_mistake=not sample["expert"])


def flat_examples(task: TextTask, episode: Episode) -> Iterator[Example]:
    """Yield an example for each step, for an agent that sees the task and no subgoal."""
    memories = task.prompts.memories(episode)
    # The empty subgoal lasts for the whole episode, so its age is the step's index.
    prompts = [task.prompts.executor(memory, "", index) for index, memory in enumerate(memories)]
    previous_score = 0
    previous_verb = ""
    for index, step in enumerate(episode.steps):
        ends_task = index == len(episode.steps) - 1 and task.training.is_terminal(episode)
        next_prompt = None if ends_task else prompts[index + 1]
        reward = (step.score - previous_score) / 100
        transition = Transition(prompts[index], step.action, reward, next_prompt)
        kind = (previous_verb, verb_of(step.action)) if step.expert else step.score < 0
        yield Example(transition, (episode.task, kind), episode, is_mistake=not step.expert)
        previous_score = step.score
        previous_verb = verb_of(step.action)


def majority_vote(examples: Sequence[Example]) -> list[Example]:
    """Return the examples with their prompt's commonest reply. Balancing would inflate the rest."""
    replies: dict[str, Counter[str]] = defaultdict(Counter)
    for example in examples:
        replies[example.transition.prompt][example.transition.action] += 1
    commonest = {prompt: counts.most_common(1)[0][0] for prompt, counts in replies.items()}
    return [
        example
        for example in examples
        if example.transition.action == commonest[example.transition.prompt]
    ]


def stratify(
    examples: Iterable[Example], count_repeats: bool = False
) -> dict[Stratum, list[Example]]:
    """Group the examples by stratum. Equal transitions count once, unless ``count_repeats``."""
    strata: dict[Stratum, dict[Hashable, Example]] = defaultdict(dict)
    for index, example in enumerate(examples):
        key = index if count_repeats else example.transition
        strata[example.stratum][key] = example
    return {stratum: list(members.values()) for stratum, members in strata.items()}


def balanced(
    examples: Iterable[Example],
    rng: np.random.Generator,
    losses: Mapping[Stratum, float] | None = None,
    shares: Mapping[str, float] | None = None,
    count_repeats: bool = False,
) -> Iterator[Example]:
    """Yield examples without end, with every family equally likely.

    A family's strata are drawn in proportion to the square root of their size.

    Within a stratum, no example comes twice before all have come once.

    Args:
        losses: A model's loss on each stratum. Strata that it gets wrong are drawn more often.
        shares: The weight of some families, where the default is 1.
        count_repeats: Whether an example counts as often as it occurs. Without it, a decision that
            opens every episode with the same prompt counts once, and is seldom drawn.
    """
    strata = stratify(examples, count_repeats)
    if not strata:
        return
    streams = []
    for members in strata.values():
        shuffled = [members[index] for index in rng.permutation(len(members))]
        streams.append(itertools.cycle(shuffled))

    families = [family for family, _ in strata]
    _, family_indices = np.unique(families, return_inverse=True)
    weights = np.sqrt([len(members) for members in strata.values()])
    family_totals = np.bincount(family_indices, weights)
    weights /= family_totals[family_indices]  # [strata], and each family's now add up to 1
    if shares:
        weights *= [shares.get(family, 1) for family in families]
    if losses is not None:
        weights *= np.clip([losses[stratum] for stratum in strata], _MIN_LOSS, _MAX_LOSS)

    probabilities = weights / weights.sum()
    while True:
        yield next(streams[rng.choice(len(streams), p=probabilities)])
