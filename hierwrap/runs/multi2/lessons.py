"""What each role learns from an episode, and a draw of it that fits a budget of tokens."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hierwrap.envs.scienceworld import executor_prompt
from hierwrap.envs.scienceworld.prompts import subject
from hierwrap.policies.executors.text.actor import DONE
from hierwrap.policies.executors.text.implicit_q import Transition
from hierwrap.runs.scienceworld.episodes import Episode
from hierwrap.runs.scienceworld.samples import executor_samples, planner_samples

# What is known must still be rehearsed, and a free choice has a loss that no practice removes.
_EMPHASIS = 0.1, 0.7


class Lesson(NamedTuple):
    """A step, its family and kind of decision, and the thing that its task is about."""

    step: Transition
    family: str
    kind: Hashable
    subject: str


Kind = tuple[str, Hashable]


def planner_lessons(episode: Episode, whole_plan: bool = False) -> Iterator[Lesson]:
    """Yield a lesson for each subgoal of a demonstration, paid with the points that it won."""
    samples = list(planner_samples(episode))
    scores = [0, *(step.score for step in episode.steps)]
    previous = ""
    for sample, following in itertools.zip_longest(samples, samples[1:]):
        reward = (scores[following["step"] if following else -1] - scores[sample["step"]]) / 100
        reply = "; ".join(sample["plan"]) if whole_plan else sample["reply"]
        next_prompt = following["prompt"] if following else None
        step = Transition(sample["prompt"], reply, reward, next_prompt)
        yield Lesson(step, episode.task, (previous, _verb(reply)), _subject(episode))
        previous = _verb(reply)


def executor_lessons(episode: Episode) -> Iterator[Lesson]:
    """Yield a lesson for each step. Reaching the subgoal pays 1, on top of the task's reward."""
    for sample in executor_samples(episode):
        reply, reward = sample["reply"], sample["env_reward"] + sample["subgoal_reached"]
        following = None if sample["terminal"] else sample["next_prompt"]
        aim = _verb(sample["subgoal"])
        # Routes and circuits take practice. Most other subgoals only need rewording.
        family = aim if aim in ("go", "connect") else "other"
        kind = (aim, _verb(reply), reply.endswith(DONE)) if sample["expert"] else reward < 0
        step = Transition(sample["prompt"], reply, reward, following)
        yield Lesson(step, family if sample["expert"] else "mistake", kind, _subject(episode))


def flat_lessons(episode: Episode) -> Iterator[Lesson]:
    """Yield a lesson for each step, for an agent that sees the task and no subgoal."""
    prompts = [executor_prompt(memory, "") for memory in episode.memories()]
    score, previous = 0, ""
    for index, played in enumerate(episode.steps):
        following = prompts[index + 1] if 0 <= played.score < 100 else None
        step = Transition(prompts[index], played.action, (played.score - score) / 100, following)
        kind = (previous, _verb(played.action)) if played.expert else played.score < 0
        yield Lesson(step, episode.task, kind, _subject(episode))
        score, previous = played.score, _verb(played.action)


def usual(lessons: Sequence[Lesson]) -> list[Lesson]:
    """Keep each prompt's commonest reply. Balancing would make a lone oddity the rule."""
    replies: dict[str, Counter[str]] = defaultdict(Counter)
    for step, *_ in lessons:
        replies[step.prompt][step.action] += 1
    commonest = {prompt: counts.most_common(1)[0][0] for prompt, counts in replies.items()}
    return [lesson for lesson in lessons if lesson.step.action == commonest[lesson.step.prompt]]


def by_kind(lessons: Iterable[Lesson]) -> dict[Kind, list[Lesson]]:
    """Group the distinct lessons."""
    kinds: dict[Kind, dict[Transition, Lesson]] = defaultdict(dict)
    for lesson in lessons:
        kinds[lesson.family, lesson.kind][lesson.step] = lesson
    return {kind: list(own.values()) for kind, own in kinds.items()}


def balanced(
    lessons: Iterable[Lesson], rng: np.random.Generator, losses: Mapping[Kind, float] | None = None
) -> Iterator[Lesson]:
    """Draw families equally, and each kind by the root of its number of distinct lessons.

    Otherwise a hundred thermometer readings would drown the one decision that follows them. Given a
    model's ``losses``, the kinds that it gets wrong are drawn more often.
    """
    kinds = by_kind(lessons)
    groups = list(kinds.values())
    cycles = [itertools.cycle([g[i] for i in rng.permutation(len(g))]) for g in groups]
    weights = np.sqrt([len(group) for group in groups])
    families = np.unique([family for family, _ in kinds], return_inverse=True)[1]
    weights /= np.bincount(families, weights)[families]
    if losses is not None:
        weights *= np.clip([losses[kind] for kind in kinds], *_EMPHASIS)
    while groups:
        yield next(cycles[rng.choice(len(groups), p=weights / weights.sum())])


def renamed(lesson: Lesson, name: str) -> Transition:
    """Give the subject another name. Few things occur in training, and others must be copied."""
    if not lesson.subject:
        return lesson.step
    pattern = re.compile(rf"\b{re.escape(lesson.subject)}\b")
    prompt, action, reward, following = lesson.step

    def swap(text: str) -> str:
        return pattern.sub(lambda _: name, text)

    if not pattern.search(prompt):
        return lesson.step
    return Transition(swap(prompt), swap(action), reward, following and swap(following))


def draw(
    lessons: Sequence[Lesson],
    tokens: int,
    length: Callable[[Transition], int],
    rename: float,
    names: Sequence[str],
    seed: int,
    losses: Mapping[Kind, float] | None = None,
) -> list[Transition]:
    """Return balanced and partly renamed steps until the tokens are spent; for 0, every step."""
    if not tokens:
        return [lesson.step for lesson in lessons]
    rng, steps = np.random.default_rng(seed), []
    for lesson in balanced(lessons, rng, losses):
        swaps = names and rng.random() < rename
        steps.append(renamed(lesson, str(rng.choice(names))) if swaps else lesson.step)
        tokens -= length(steps[-1])
        if tokens <= 0:
            break
    return steps


def _verb(text: str) -> str:
    return text.partition(" ")[0]


def _subject(episode: Episode) -> str:
    """Return the subject if it is a thing's name, and not a riddle such as "living thing".

    Its state of matter is left out, as that changes during an episode.
    """
    name = re.sub(r"^(?:solid|liquid) ", "", subject(episode.description))
    return name if any(step.action.endswith(f" {name}") for step in episode.steps) else ""
