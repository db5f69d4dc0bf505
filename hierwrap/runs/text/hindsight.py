"""Chooses what each role learns from its own play, solved or not.

Each variation is played several times, and each play is an *attempt*. A *lesson* is a reply from
the best attempt to a prompt that a worse attempt has answered in another way. So training goes to
the decisions that the agent is unsure of, and that seem to matter. Comparing the attempts that
reach the same state takes the place of a critic.

Where subgoals were found in demonstrations, an attempt is first *relabelled*: it is cut at the key
actions that the agent took, whichever it was asked for. This is hindsight relabelling (Andrychowicz
et al., 2017).
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hierwrap.core.episodes import Episode
from hierwrap.envs.text.finding import SubgoalFinder
from hierwrap.envs.text.task import TextTask
from hierwrap.runs.text.sampling import Example
from hierwrap.runs.text.training_data import Role


def lessons(
    task: TextTask, role: Role, played: Iterable[Episode], finders: dict[str, SubgoalFinder]
) -> list[Example]:
    """Return a role's lessons from a round of play.

    Args:
        finders: Relabel the attempts of each task that has one.
    """
    attempts = defaultdict(list)
    for episode in played:
        attempts[episode.task, episode.variation].append(episode)
    found = []
    for (name, _), episodes in sorted(attempts.items()):
        found += _lessons_of_variation(task, role, episodes, finders.get(name))
    return found


def _lessons_of_variation(
    task: TextTask, role: Role, attempts: Sequence[Episode], finder: SubgoalFinder | None
) -> list[Example]:
    """Return the best attempt's replies that differ from a worse attempt's to the same prompt."""
    best = max(attempts, key=_rank)
    best_rank = _rank(best)
    worse = [attempt for attempt in attempts if _rank(attempt) < best_rank]
    if finder is not None:
        best = finder.relabel(best)
        # A worse attempt counts both under the subgoals that it was given and those it reached.
        worse += [finder.relabel(attempt) for attempt in worse]

    worse_replies = defaultdict(set)
    for attempt in worse:
        for example in role(task, attempt):
            worse_replies[example.transition.prompt].add(example.transition.action)

    found = []
    for example in role(task, _up_to_best_score(best)):
        transition = example.transition
        other_replies = worse_replies[transition.prompt] - {transition.action}
        if other_replies and transition.reward >= 0:
            found.append(example)
    return found


def _rank(episode: Episode) -> tuple[int, int]:
    """Return what attempts are ranked by: the last score, and how soon the best one came."""
    return episode.score, -len(_up_to_best_score(episode).steps)


def _up_to_best_score(episode: Episode) -> Episode:
    """Return the episode without the steps after it first had its best score."""
    scores = [step.score for step in (episode.start, *episode.steps)]
    return replace(episode, steps=episode.steps[: scores.index(max(scores))])
