"""How the episodes of a `GymTextTask` become training samples, by who has played them."""

import re
from collections.abc import Hashable

from hierwrap.core.episodes import Episode, verb_of
from hierwrap.envs.text.stack_view import top_of
from hierwrap.envs.text.task import TrainingHooks

_NUMBER = re.compile(r"\d+")


class GoldTrainingHooks(TrainingHooks):
    """How episodes that follow a gold action sequence become training samples."""

    def reached(self, episode: Episode) -> list[bool]:
        """Return whether each step is a gold action that ends its subgoal."""
        if episode.kind not in ("noisy", "failing"):
            return super().reached(episode)
        return [step.done for step in episode.steps]

    def is_learnable(self, episode: Episode, review: bool) -> bool:
        """Clone the noisy episodes too, as only they show how to go on after a mistake."""
        return episode.kind != "failing" and episode.score == 100

    def skill(self, subgoal: str) -> str:
        """Return one family for all, as a subgoal's verb says little about what it takes."""
        return "all"


class ExpertTrainingHooks(TrainingHooks):
    """Trusts an expert that ends a subgoal, even in an episode that is not solved."""

    def reached(self, episode: Episode) -> list[bool]:
        if episode.subgoal_source != "expert":
            return super().reached(episode)
        return [step.done and step.expert for step in episode.steps]


class StackTrainingHooks(ExpertTrainingHooks):
    """How the episodes of an expert whose subgoals are stacks become training samples."""

    def is_learnable(self, episode: Episode, review: bool) -> bool:
        """Clone the noisy episodes too, as they show what to add when a subgoal has failed."""
        return episode.kind != "failing" and episode.score == 100

    def skill(self, subgoal: str) -> str:
        return super().skill(top_of(subgoal))

    def kind_of_reply(self, reply: str) -> Hashable:
        """Group replies by their numbers too, so that a rare calculation is drawn more often."""
        return verb_of(reply), *_NUMBER.findall(reply)

    def kind_of_subgoal(self, subgoal: str) -> Hashable:
        return self.kind_of_reply(top_of(subgoal))
