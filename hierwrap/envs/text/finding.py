"""Finds subgoals in unlabelled episodes, with no knowledge of any task.

A subgoal ends at a *key action*, and is named after it. A key action starts with a *key verb*,
where a verb is an action's first word. Key verbs are the ones that raise the score, and then the
ones that every demonstration needs about equally often, as walking and searching vary the most.

A name holds only words that the planner can foresee when the subgoal begins. So a key whose colour
is still hidden gives "take key", and the executor takes the one that it finds.
"""

import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from hierwrap.core.episodes import Cut, Episode, verb_of
from hierwrap.core.subgoals import MAX_SUBGOAL_LENGTH

FOUND = "found"
"""The ``subgoal_source`` of an episode that this module has cut."""

_SHORTEST_MEAN_LENGTH = 1.5  # of a subgoal, in actions
_FEWEST_MEAN_SUBGOALS = 1.5  # in a demonstration, for the key verbs to count as dividing it
_SCORING_SHARE = 0.25  # a verb *scores* if at least this share of its actions raise the score
_CUE_SHARE = 0.8
_FEWEST_CUE_EPISODES = 5
_NAMELESS = "continue"
_WORD = re.compile(r"\w+")


class SubgoalFinder:
    """Learns from one task's demonstrations how to cut that task's episodes.

    Attributes:
        key_verbs: The verbs that end a subgoal. If no verb divides the demonstrations, there is
            none, and all subgoals have the same length.

    >>> from hierwrap.core.episodes import Step
    >>> def demo(*actions):
    ...     steps = [Step(action, "") for action in actions[:-1]] + [Step(actions[-1], "", 100)]
    ...     return Episode("main", 0, "expert", "Dig with a spade.", Step("", ""), tuple(steps))
    >>> near = demo("go east", "take spade", "go west", "dig")
    >>> far = demo("go east", "go up", "take spade", "go down", "go west", "dig")
    >>> [step.subgoal for step in SubgoalFinder([near, far]).cut(near).steps]
    ['take spade', 'take spade', 'dig', 'dig']
    """

    def __init__(self, demonstrations: Sequence[Episode]) -> None:
        mean_length = np.mean([len(demo.steps) for demo in demonstrations])
        # Equal work for both roles: as many subgoals in an episode as actions in a subgoal.
        self._balanced_length = max(2.0, math.sqrt(mean_length))
        self.key_verbs = _key_verbs(demonstrations, self._balanced_length)
        self._cues = _Cues(demonstrations)

    def cut(self, episode: Episode) -> Episode:
        """Return the episode with a subgoal on every step. Its last step ends one too."""
        ends = self._subgoal_ends(episode)
        if episode.steps and len(episode.steps) not in ends:
            ends.append(len(episode.steps))
        return self._named(episode, ends)

    def relabel(self, episode: Episode) -> Episode:
        """Return an agent's episode under the subgoals that it reached, whichever it was given.

        In an unsolved episode, the steps after the last key action reached none, and are dropped.
        """
        if episode.score == 100:
            return self.cut(episode)
        return self._named(episode, self._subgoal_ends(episode))

    def _subgoal_ends(self, episode: Episode) -> list[int]:
        """Return how many steps have been taken at the end of each subgoal."""
        if self.key_verbs:
            return _key_steps(episode, self.key_verbs)
        length = round(self._balanced_length)
        return list(range(length, len(episode.steps) + 1, length))

    def _named(self, episode: Episode, ends: list[int]) -> Episode:
        seen = _words(episode.description) | _words(episode.start.observation)
        cuts: list[Cut] = []
        for start, end in itertools.pairwise([0, *ends]):
            action = episode.steps[end - 1].action
            parts = [part for part in action.split() if self._cues.foresee(part, seen)]
            # A semicolon would split the name in the planner's reply.
            name = " ".join(parts).replace(";", ",")[:MAX_SUBGOAL_LENGTH]
            cuts.append((end, name or _NAMELESS))
            for step in episode.steps[start:end]:
                seen |= _words(step.action) | _words(step.observation)
        return episode.labelled(cuts, FOUND)


def finders_by_task(episodes: Sequence[Episode]) -> dict[str, SubgoalFinder]:
    """Return a finder for each task. It learns from the solved episodes, if the task has any."""
    by_task = defaultdict(list)
    for episode in episodes:
        by_task[episode.task].append(episode)
    return {
        task: SubgoalFinder([episode for episode in some if episode.is_demonstration] or some)
        for task, some in by_task.items()
    }


def with_subgoals(episodes: Sequence[Episode]) -> list[Episode]:
    """Return the episodes, with subgoals found for those that have none.

    An episode with injected mistakes follows its demonstration, and takes that one's subgoals.
    """
    if all(episode.has_subgoals for episode in episodes):
        return list(episodes)
    finders = finders_by_task(episodes)
    labelled: list[Episode] = []
    demonstration = None
    for episode in episodes:
        if episode.has_subgoals:
            cut = episode
        elif episode.kind in ("noisy", "failing") and demonstration is not None:
            cut = labelled_like(demonstration, episode)
        else:
            cut = finders[episode.task].cut(episode)
            if episode.subgoal_source == "fallback":  # a language model had failed to cut it
                cut = replace(cut, subgoal_source="fallback")
        if cut.kind == "expert":
            demonstration = cut
        labelled.append(cut)
    return labelled


def labelled_like(demonstration: Episode, perturbed: Episode) -> Episode:
    """Give a demonstration's subgoals to a replay of it with mistakes and repairs in between.

    A mistake or a repair gets the subgoal of the next gold action. The exception is a repair that
    repeats the last action of an earlier subgoal, which gets that earlier subgoal.
    """
    steps = []
    replayed = 0
    for step in perturbed.steps:
        gold = demonstration.steps[min(replayed, len(demonstration.steps) - 1)]
        if not step.expert:
            steps.append(replace(step, subgoal=gold.subgoal))
        elif step.action == gold.action:
            steps.append(replace(step, subgoal=gold.subgoal, done=gold.done))
            replayed += 1
        else:
            endings = {each.action: each for each in demonstration.steps[:replayed] if each.done}
            redone = endings.get(step.action, gold)
            steps.append(replace(step, subgoal=redone.subgoal, done=step.action in endings))
    return replace(perturbed, steps=tuple(steps), subgoal_source=demonstration.subgoal_source)


def score_changes(episode: Episode) -> list[int]:
    """Return by how much each step has changed the score."""
    scores = [step.score for step in (episode.start, *episode.steps)]
    return [after - before for before, after in itertools.pairwise(scores)]


def _key_steps(episode: Episode, verbs: Collection[str]) -> list[int]:
    return [end for end, step in enumerate(episode.steps, 1) if verb_of(step.action) in verbs]


def _key_verbs(demonstrations: Sequence[Episode], balanced_length: float) -> frozenset[str]:
    """Take every verb that scores, and then others until the subgoals are short enough.

    A verb is passed over if it would leave most subgoals with a single action.
    """
    steps = sum(len(demo.steps) for demo in demonstrations)

    def subgoal_count(verbs: set[str]) -> int:
        return sum(len({*_key_steps(demo, verbs), len(demo.steps)}) for demo in demonstrations)

    chosen: set[str] = set()
    for verb, scores in _ranked_verbs(demonstrations):
        is_wanted = scores or steps > balanced_length * subgoal_count(chosen)
        if is_wanted and steps >= _SHORTEST_MEAN_LENGTH * subgoal_count(chosen | {verb}):
            chosen.add(verb)
    divides = subgoal_count(chosen) >= _FEWEST_MEAN_SUBGOALS * len(demonstrations)
    return frozenset(chosen if divides else ())


def _ranked_verbs(demonstrations: Sequence[Episode]) -> Iterator[tuple[str, bool]]:
    """Yield each verb and whether it scores, the best for ending a subgoal first."""
    counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(demonstrations)))
    gains: Counter[str] = Counter()
    actions = defaultdict(set)
    openings: Counter[str] = Counter()
    for index, demo in enumerate(demonstrations):
        for step, change in zip(demo.steps, score_changes(demo), strict=True):
            verb = verb_of(step.action)
            counts[verb][index] += 1
            gains[verb] += change > 0
            actions[verb].add(step.action)
        openings.update(verb_of(step.action) for step in demo.steps[:1])

    def scores(verb: str) -> bool:
        return bool(gains[verb] >= _SCORING_SHARE * counts[verb].sum())

    def rank(verb: str) -> tuple[bool, bool, float, int, str]:
        only_opens = openings[verb] == counts[verb].sum()  # its subgoal would be one action
        variation = round(counts[verb].std() / counts[verb].mean(), 1)
        # Among equally steady verbs, the one with more distinct actions holds more decisions.
        return not scores(verb), bool(only_opens), variation, -len(actions[verb]), verb

    for verb in sorted(counts, key=rank):
        yield verb, scores(verb)


class _Cues:
    """Knows which words of the actions are foretold by other words, as "oven" is by "roast".

    A *cue* of a word is a word that the agent sees before it uses that word, in nearly every
    demonstration that shows the cue. A word that all demonstrations use needs no particular cue.
    """

    def __init__(self, demonstrations: Sequence[Episode]) -> None:
        shown: Counter[str] = Counter()
        followed: dict[str, Counter[str]] = defaultdict(Counter)
        for demo in demonstrations:
            # The empty word stands for what is known before anything has been seen.
            seen = {""} | _words(demo.description) | _words(demo.start.observation)
            used: set[str] = set()
            for step in demo.steps:
                for word in _words(step.action) - used:
                    followed[word].update(seen)
                used |= _words(step.action)
                seen |= _words(step.observation)
            shown.update(seen)
        fewest = min(_FEWEST_CUE_EPISODES, len(demonstrations))
        self._cues_of = {
            word: {cue for cue, n in cues.items() if n >= max(fewest, _CUE_SHARE * shown[cue])}
            for word, cues in followed.items()
        }

    def foresee(self, text: str, seen: set[str]) -> bool:
        """Return whether each word of a text has been seen, or has a cue that has."""
        for word in _words(text) - seen:
            cues = self._cues_of.get(word, set())
            if "" not in cues and cues.isdisjoint(seen):
                return False
        return True


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))
