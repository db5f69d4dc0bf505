"""Chooses what each role learns from an episode of its own play, solved or not.

Each variation is played several times, and only its best *attempt* is learnt from. A variation
whose attempts all end alike is left out, as it shows no choice to be better than another.

A *segment* is the steps under one subgoal. Where subgoals were found in demonstrations, an episode
is first *relabelled*: it is cut at the key actions that the agent took, whichever it was asked for.
This is hindsight relabelling (Andrychowicz et al., 2017), and the roles then imitate the good parts
(Oh et al., 2018).

- The planner learns the subgoals up to the episode's best score, except those that lost points.
- The executor learns every segment that is known to have reached its subgoal.
- A flat agent learns the actions up to the best score, except those that lost points.

A step that came long before what it led to may have been a detour. So it is kept only with a
probability that falls with that distance, as in weighted goal-conditioned cloning (Yang et al.,
2022).
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from hierwrap.core.episodes import Episode
from hierwrap.envs.text.finding import FOUND, score_changes
from hierwrap.envs.text.task import TextTask
from hierwrap.runs.text import sampling
from hierwrap.runs.text.sampling import Example

_DISCOUNT = 0.8  # on the probability of keeping a step, for each step until its outcome


def best_attempts(episodes: Iterable[Episode]) -> list[Episode]:
    """Return each variation's attempt with the highest score, and then with the fewest steps."""
    attempts = defaultdict(list)
    for episode in episodes:
        attempts[episode.task, episode.variation].append(episode)
    best = []
    for job in sorted(attempts):
        merits = [_merit(episode) for episode in attempts[job]]
        if len(merits) == 1 or max(merits) > min(merits):
            best.append(attempts[job][merits.index(max(merits))])
    return best


def _merit(episode: Episode) -> tuple[int, int]:
    """Return what attempts are ranked by: the last score, and how soon the best one came."""
    return episode.score, -len(_up_to_best_score(episode).steps)


def planner_lessons(task: TextTask, episode: Episode, whole_plan: bool) -> list[Example]:
    """Return the planner's decisions that led toward the episode's best score."""
    examples = sampling.planner_examples(task, _up_to_best_score(episode), whole_plan)
    return [example for example in examples if example.transition.reward >= 0]


def executor_lessons(task: TextTask, episode: Episode, rng: np.random.Generator) -> list[Example]:
    """Return the executor's steps that led to a subgoal.

    Without relabelling, only a later gain in score shows that a subgoal was truly reached.
    """
    if episode.subgoal_source != FOUND:
        episode = _up_to_best_score(episode)
    examples = list(sampling.executor_examples(task, episode))
    distances: list[float] = []
    distance = np.inf
    following = None
    for step in reversed(episode.steps):
        if step.done:
            distance = 0
        elif step.subgoal == following:
            distance += 1
        else:  # the subgoal ran out of steps
            distance = np.inf
        distances.insert(0, distance)
        following = step.subgoal
    return _thinned(examples, distances, rng)


def flat_lessons(task: TextTask, episode: Episode, rng: np.random.Generator) -> list[Example]:
    """Return a flat agent's steps that led to a gain in score."""
    episode = _up_to_best_score(episode)
    examples = list(sampling.flat_examples(task, episode))
    changes = score_changes(episode)
    distances: list[float] = []
    distance = np.inf
    for change in reversed(changes):
        distance = 0 if change > 0 else distance + 1
        distances.insert(0, np.inf if change < 0 else distance)
    return _thinned(examples, distances, rng)


def _up_to_best_score(episode: Episode) -> Episode:
    """Return the episode without the steps after it first had its best score."""
    scores = [step.score for step in (episode.start, *episode.steps)]
    return replace(episode, steps=episode.steps[: scores.index(max(scores))])


def _thinned(
    examples: Sequence[Example], distances: Sequence[float], rng: np.random.Generator
) -> list[Example]:
    """Keep each example with a probability that falls with its steps until the outcome."""
    is_kept = rng.random(len(examples)) < _DISCOUNT ** np.array(distances, float)
    return [example for example, kept in zip(examples, is_kept, strict=True) if kept]
