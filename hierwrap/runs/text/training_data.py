"""The episodes that a text run learns from, and each stage's draw of samples from them.

A *draw* takes samples, balanced over tasks and kinds of decision, until a budget of tokens is
spent. Every draw is seeded, so a resumed stage gets the same samples again.

A *stratum* is the examples of one kind of decision. The *review* is the planner's second draw,
which favours the strata that it still gets wrong. *Auxiliary episodes*, which the setting ``tours``
counts, are extra practice for the executor, such as walks between ScienceWorld's rooms.

A sample is a ``Transition``, whose ``action`` is the model's reply, be that a subgoal or an action.
The *protocol's* tasks are those that the evaluation plays. *Format 1* is the older layout of a
run's files. A run that was begun in it must draw as that format did, or it could not resume.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from hierwrap.core.episodes import Episode
from hierwrap.core.errors import InputError
from hierwrap.envs.text.task import TextTask
from hierwrap.policies.llm.backbone import Backbone, load_backbone
from hierwrap.policies.llm.forward import reply_losses
from hierwrap.policies.llm.sources import find_adapter
from hierwrap.policies.multi2.implicit_q import Transition
from hierwrap.policies.multi2.settings import Multi2Settings
from hierwrap.runs.config import Config
from hierwrap.runs.folder import EPISODES
from hierwrap.runs.migrations import is_format_1_adapter
from hierwrap.runs.progress import Progress
from hierwrap.runs.records import write_records
from hierwrap.runs.text import sampling
from hierwrap.runs.text.agents import METHODS
from hierwrap.runs.text.datasets import build_dataset, check_no_test_data, check_origin
from hierwrap.runs.text.episode_files import read_episodes
from hierwrap.runs.text.evaluation import find_protocol, take_turns
from hierwrap.runs.text.sampling import Example, Stratum, executor_examples, flat_examples

Role = Callable[[TextTask, Episode], Iterable[Example]]
"""Returns what a planner, an executor or a flat agent can learn from one episode."""

# The review estimates the planner's loss on a stratum from at most this many of its examples.
_PROBES_PER_STRATUM = 6


class TrainingData:
    """Holds a run's episodes. They are there once ``load`` has been called.

    Args:
        run: The run's folder, which keeps every episode that is made for it.

    Attributes:
        demonstrations: The episodes that are cloned.
        played_rounds: The episodes of each round of the agent's own play so far.
    """

    def __init__(self, config: Config, task: TextTask, run: Path, progress: Progress) -> None:
        self.task = task
        self._config = config
        self._settings: Multi2Settings = config.executor_settings
        self._protocol = find_protocol(task, self._settings.protocol)
        self._run = run
        self._progress = progress
        self.planner_role = partial(sampling.planner_examples, whole_plan=self._settings.whole_plan)
        self._dataset: list[Episode] = []
        self._auxiliary_episodes: list[Episode] = []
        self.played_rounds: list[list[Episode]] = []

    @property
    def env_steps(self) -> int:
        """The steps of all the episodes so far."""
        episodes = itertools.chain(self._dataset, self._auxiliary_episodes, *self.played_rounds)
        return sum(len(episode.steps) for episode in episodes)

    def load(self) -> None:
        """Read the dataset. If the config names none, build it first, or resume building it."""
        # The backbone itself is not held, so that a stage in another dtype can replace it.
        self._tokens = self._first_backbone().tokens
        folder = Path(self._settings.data) if self._settings.data else self._build_dataset()
        check_origin(folder, self._config.env_id)
        self._dataset = _first_steps(read_episodes(folder / EPISODES), self._config.steps)
        if not self._settings.allow_test_data:
            check_no_test_data(folder, self.task, self._dataset)
        if not any(episode.score == 100 for episode in self._dataset):
            raise InputError(
                f"{folder} has no solved episode to learn from. Build it again, larger."
            )

        self.demonstrations = self._learnable(review=False)
        self._augment = self.task.training.augment(self.demonstrations)
        # Counting repeats draws an example as often as it occurs. Format 1 counted equal ones once.
        is_format_1 = any(map(is_format_1_adapter, self._run.glob("*/")))
        self._count_repeats = self.task.training.count_repeats and not is_format_1

    def load_auxiliary_episodes(self) -> None:
        """Add the episodes from which only the executor learns, making them if need be."""
        count = self._settings.tours
        path = self._run / "tours.jsonl"
        if count and not path.exists():
            episodes = self.task.training.auxiliary_episodes(count, self._config.seed)
            write_records(path, [episode.to_record() for episode in episodes])
        self._auxiliary_episodes = list(read_episodes(path)) if count else []
        self.task.close()  # its simulator would only take memory while the adapters train

    def reply_tokens(self, reply: str) -> int:
        """Return the length of a reply in tokens."""
        return len(self._tokens.reply(reply))

    def planner_draw(self, tokens: int) -> list[Transition]:
        """Return the planner's samples from the demonstrations."""
        return self.draw(self.to_clone(self.planner_role), tokens)

    @torch.no_grad()
    def review_draw(self, planner: Path) -> list[Transition]:
        """Return the planner's samples again, most often of the kinds on which its loss is high."""
        examples = self.examples(self.planner_role, self._learnable(review=True))
        if is_format_1_adapter(self._run / "planner"):
            backbone = load_backbone(self._settings.model)  # format 1 measured losses in float32
        else:
            backbone = self._first_backbone()
        rng = np.random.default_rng(0)
        losses = {}
        with backbone.using(backbone.load_adapter(find_adapter(planner))):
            for stratum, members in sampling.stratify(examples).items():
                chosen = rng.permutation(len(members))[:_PROBES_PER_STRATUM]
                probes = [members[index].transition for index in chosen]
                samples = [backbone.tokens.pair(probe.prompt, probe.action) for probe in probes]
                # Rounded, so that a resumed run draws the same samples on another machine.
                losses[stratum] = round(reply_losses(backbone, samples).mean().item(), 1)
        tokens = self._settings.review_tokens
        return self.draw(examples, tokens, losses=losses, seed=self._config.seed + 1)

    def executor_draw(self) -> list[Transition]:
        """Return the executor's samples for cloning."""
        examples = self.to_clone(executor_examples)
        examples += self.examples(executor_examples, self._auxiliary_episodes)
        return self.draw(examples, self._settings.executor_tokens, vote=True)

    def executor_rl_draw(self, tokens: int) -> list[Transition]:
        """Return the executor's samples for offline RL, which include the failures."""
        episodes = self._dataset + self._auxiliary_episodes
        return self.draw(self.examples(executor_examples, episodes), tokens)

    def flat_draw(self, tokens: int) -> list[Transition]:
        """Return a flat agent's samples for cloning."""
        return self.draw(self.to_clone(flat_examples), tokens, vote=True)

    def flat_rl_draw(self) -> list[Transition]:
        """Return a flat agent's samples for offline RL."""
        return self.draw(self.examples(flat_examples, self._dataset), self._settings.rl_tokens)

    def _learnable(self, review: bool) -> list[Episode]:
        """Return the episodes that the benchmark lets a first draw, or the review, clone."""
        is_learnable = self.task.training.is_learnable
        return [episode for episode in self._dataset if is_learnable(episode, review=review)]

    def examples(self, role: Role, episodes: Sequence[Episode]) -> list[Example]:
        """Return all that a role can learn from some episodes."""
        return [example for episode in episodes for example in role(self.task, episode)]

    def to_clone(self, role: Role) -> list[Example]:
        """Return a role's examples in the demonstrations, without any injected mistakes."""
        return [each for each in self.examples(role, self.demonstrations) if not each.is_mistake]

    def draw(
        self,
        examples: list[Example],
        tokens: int,
        vote: bool = False,
        losses: Mapping[Stratum, float] | None = None,
        seed: int | Sequence[int] | None = None,
    ) -> list[Transition]:
        """Return balanced and partly reworded samples until the tokens are spent.

        Args:
            tokens: The budget of prompt and reply tokens. 0 returns every example as it is.
            vote: Whether each prompt gets the commonest of its replies.
            losses: Each stratum's loss, by which it is weighted.
            seed: Replaces the run's seed, so that a later draw does not repeat the first.
        """
        if not tokens:
            return [example.transition for example in examples]
        if vote:
            examples = sampling.majority_vote(examples)
        rng = np.random.default_rng(self._config.seed if seed is None else seed)
        task_shares = dict.fromkeys(self._protocol.tasks, self._settings.protocol_weight)

        drawn = []
        for example in sampling.balanced(examples, rng, losses, task_shares, self._count_repeats):
            step = example.transition
            # Rewording makes the model copy names from its prompt, instead of memorising them.
            if self._augment is not None and rng.random() < self._settings.rename:
                step = _reworded(step, self._augment(example.episode, step.prompt, rng))
            drawn.append(step)
            prompt_tokens, reply_tokens = self._tokens.pair(step.prompt, step.action)
            tokens -= len(prompt_tokens) + len(reply_tokens)
            if tokens <= 0:
                break
        return drawn

    def _first_backbone(self) -> Backbone:
        """Return the model in the dtype of the first stage, so that it is loaded only once."""
        settings = self._settings
        has_planner = bool(METHODS[self._config.executor].planner)
        first_stage = settings.planner_sft if has_planner else settings.executor_sft
        return settings.for_stage(first_stage, self._config.seed).backbone(settings.model)

    def _build_dataset(self) -> Path:
        settings = self._settings
        variations: int | dict[str, int] = settings.variations
        if settings.protocol_weight != 1 or settings.task_variations:
            variations = settings.variations_by_task(self.task.tasks, self._protocol.tasks)
        folder = self._run / "data"
        build_dataset(
            folder,
            settings.tasks or self._protocol.tasks,
            variations=variations,
            noisy=settings.noisy,
            failing=settings.failing,
            seed=self._config.seed,
            progress=partial(self._progress, "data"),
            env_id=self._config.env_id,
            prompt=self.task.prompt,
            env_arguments=self.task.env_options,
        )
        return folder


def _reworded(step: Transition, reword: Callable[[str], str]) -> Transition:
    prompt = reword(step.prompt)
    action = reword(step.action)
    next_prompt = reword(step.next_prompt) if step.next_prompt else step.next_prompt
    return Transition(prompt, action, step.reward, next_prompt)


def _first_steps(episodes: Iterable[Episode], steps: int) -> list[Episode]:
    """Take episodes from each task in turn, until they hold this many steps. 0 takes all."""
    by_task = defaultdict(list)
    for episode in episodes:
        by_task[episode.task].append(episode)
    taken = []
    steps_taken = 0
    for episode in take_turns(by_task.values()):
        if steps and steps_taken >= steps:
            break
        taken.append(episode)
        steps_taken += len(episode.steps)
    return taken
