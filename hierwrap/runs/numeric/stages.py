"""The stages of a numeric run: RL of the executor, alone or together with its planner.

A *numeric* run is one whose executor is a network, and not a language model. One step of these
stages is an epoch, which ends in an evaluation on dev episodes and a checkpoint. *Notes* are the
JSON values that are stored with weights.
"""

import contextlib
import time
from pathlib import Path

from hierwrap.core.decisions import Decision
from hierwrap.core.metrics import mean_metrics, metric_entries
from hierwrap.core.resume import check_resumable, decoding_of
from hierwrap.policies.executors.learners.base import Budget, ExecutorLearner
from hierwrap.policies.llm.sources import ADAPTER_CONFIG
from hierwrap.policies.planners.learner import Distillation
from hierwrap.policies.storage import CHECKPOINT, read_tensors, under_prefix, with_prefix
from hierwrap.policies.training import AfterEachStep, Metrics, Stage, State, seeded
from hierwrap.registry.shipped import find_run
from hierwrap.runs.config import PLANNER, Config, tuned_planner_kind
from hierwrap.runs.folder import EXECUTOR, stored_config
from hierwrap.runs.identity import files_digest
from hierwrap.runs.metrics import MetricsLog
from hierwrap.runs.migrations import ENCODING_NOTE, upgrade_tuning_checkpoint
from hierwrap.runs.numeric.evaluation import dev_env_of, evaluate_on_dev
from hierwrap.runs.numeric.executors import (
    Notes,
    as_learnt_state,
    load_weights,
    make_env,
    make_learner,
    read_learner,
    write_executor,
)
from hierwrap.runs.numeric.tuning_methods import planner_learner_for
from hierwrap.runs.planners.provenance import executor_steps, planner_steps, write_tuning_record
from hierwrap.runs.progress import Progress
from hierwrap.runs.result import add_counts
from hierwrap.runs.rollout import play_steps
from hierwrap.wrappers.tally import Tally

_LEARNER_PREFIX = "planner_learner"
# A full update of the planner waits for at least this many decisions per agent in the batch.
_FEWEST_DECISIONS_PER_AGENT = 4


def stored_notes(run: Path) -> Notes | None:
    """Return a run's ``env_steps``, ``metrics`` and ``planner`` counts so far, if it has begun."""
    for name in (CHECKPOINT, EXECUTOR):
        if (run / name).exists():
            _, notes = read_tensors(run / name)
            return notes
    return None


class ExecutorRL(Stage):
    """Trains the executor by RL, under a planner that stays as it is.

    Args:
        run: The run's folder.
    """

    def __init__(self, config: Config, run: Path, progress: Progress) -> None:
        super().__init__("train", run / CHECKPOINT)
        self.config = config
        self.run = run
        self._progress = progress
        self._dev_config = config.for_evaluation()
        self._earlier_counts: State = {}
        """The planner's counts from before a resume."""
        self._earlier_executor_steps: int | None = 0
        """The steps that trained a frozen executor before this run, if they are known."""
        self.callbacks = [
            AfterEachStep(self._evaluate),
            MetricsLog(run),
            AfterEachStep(self._publish_executor),
        ]

    def is_needed(self) -> bool:
        if (self.run / CHECKPOINT).exists():
            return True
        # Without a checkpoint, training has either ended or must start again. A finished run has
        # made whole_steps, which is config.steps rounded down to a multiple of the worlds.
        notes = stored_notes(self.run)
        return notes is None or notes["env_steps"] != self.config.whole_steps

    def start(self, resources: contextlib.ExitStack) -> None:
        config = self.config
        self.env = resources.enter_context(contextlib.closing(make_env(config, config.worlds)))
        self.dev_env = resources.enter_context(contextlib.closing(dev_env_of(self._dev_config)))
        self.budget = Budget(
            config.steps,
            config.worlds,
            shortest_epoch=max(config.executor_settings.epoch_length, self.env.max_steps or 0),
            seed_of=lambda epoch: config.episode_seed("train", epoch),
            progress=lambda done, total: self._progress(self.name, done, total),
        )
        self.length = len(self.budget.lengths)
        # The environment steps that taught or tuned the planner before this run, if they are known.
        self._earlier_planner_steps = planner_steps(self.env.hierarchy.planner)
        with seeded(config.seed):
            self._make_learners()
        if self._dev_config.deterministic != "auto":
            self.learner.deterministic = bool(self._dev_config.deterministic)
        self._start_time = time.monotonic()

    def step(self, index: int) -> Metrics:
        hierarchy = self.env.hierarchy
        tally = Tally(self.env.num_envs, hierarchy.can_be_reached, hierarchy.task_score)
        self.env.tally = tally
        if self.config.frozen_executor:
            self._play(index)
            return tally.figures()
        return self.learner.learn(index) | tally.figures()

    def finish(self) -> None:
        # A run of 0 steps has published nothing yet, and a killed one may have gone further.
        self._publish_executor(self)

    def clean_up(self) -> None:
        (self.run / CHECKPOINT).unlink(missing_ok=True)  # the replay buffer in it is large

    def state_dict(self) -> State:
        state = {} if self.config.frozen_executor else dict(self.learner.state_dict())
        state.update(self._notes(), deterministic=self.learner.deterministic)
        # A world's wrappers may learn too, such as the running mean that normalises observations.
        for world, learnt in enumerate(self.env.learnt_states()):
            state.update(with_prefix(f"wrappers/{world}", learnt))
        return state

    def load_state_dict(self, state: State) -> None:
        self._check_same_inputs(state)
        is_frozen = bool(self.config.frozen_executor)
        if not is_frozen:
            self.learner.load_state_dict(state)
        self.learner.deterministic = state.get("deterministic", self.learner.deterministic)
        worlds = range(len(self.env.learnt_states()))
        learnt = [as_learnt_state(state, f"wrappers/{world}") for world in worlds]
        self.env.restore_learnt_states(learnt, frozen=is_frozen)
        self._earlier_counts = state["planner"]
        # The clock goes on from the seconds that the run had taken before it was resumed.
        self._start_time -= state["metrics"][-1]["seconds"]

    def _make_learners(self) -> None:
        """Set ``self.learner`` to the executor's learner, ready to play."""
        config = self.config
        self.learner: ExecutorLearner
        if not config.frozen_executor:
            is_resumed = (self.run / CHECKPOINT).exists()
            notes = stored_notes(self.run) if is_resumed else None
            self.learner = make_learner(config, self.env, notes)
            self.learner.start(self.budget)
            return

        source = find_run(config.frozen_executor)
        self.learner, notes = read_learner(config, source, self.env)
        self.learner.start(self.budget)
        load_weights(config, self.learner, source)  # starting may have built a new network
        if stored_config(source).frozen_executor:
            self._earlier_executor_steps = executor_steps(source, notes)
        else:
            self._earlier_executor_steps = notes["env_steps"]

    def _play(self, index: int) -> None:
        """Let a frozen executor play an epoch, so that a planner has decisions to learn from."""
        seed = self.budget.seed_of(index)
        executor = self.learner.executor(self.env)
        with seeded(seed):
            play_steps(
                self.env,
                executor,
                seed,
                self.budget.lengths[index],
                on_step=lambda steps: self.budget.report(index, steps),
            )

    def _evaluate(self, _: Stage) -> None:
        """Add a point of the learning curve to the epoch's metrics."""
        # Under "auto", the dev episodes choose between sampling actions and taking the likeliest.
        is_undecided = self._dev_config.deterministic == "auto" and not self.config.frozen_executor
        try_both = is_undecided and self.learner.has_distribution
        planner_name = self._prepare_dev_planner()
        scores = evaluate_on_dev(
            self.learner, self.dev_env, self._dev_config, try_both, self._progress
        )
        self.history[-1].update(
            env_steps=self.budget.steps_before(self.steps_done),
            **scores,
            planner=planner_name,
            seconds=round(time.monotonic() - self._start_time, 1),
        )

    def _prepare_dev_planner(self) -> str:
        """Return the name of the planner for the next dev episodes. A subclass installs it too."""
        return self.dev_env.hierarchy.spec

    def _publish_executor(self, _: Stage) -> None:
        """Write the weights that act, so that an unfinished run can be evaluated."""
        notes = {
            **self._notes(),
            "metrics": self.history,
            "all_training": self._figures_of_all_training(),
            "planner_steps": self._earlier_planner_steps,
            "executor_steps": self._earlier_executor_steps,
            "chosen_on_dev": self._dev_config.deterministic == "auto" and bool(self.history),
        }
        write_executor(self.run, self.learner, notes)

    def _figures_of_all_training(self) -> Metrics:
        """Return the number, metrics and score of all training episodes so far, given metrics."""
        epochs = [epoch for epoch in self.history if "train_metrics" in epoch]
        if not epochs:
            return {}
        counts = [epoch["train_episodes"] for epoch in epochs]
        means = mean_metrics([epoch["train_metrics"] for epoch in epochs], weights=counts)
        entries = metric_entries(means, self.env.hierarchy.task_score, prefix="train_")
        return {"train_episodes": sum(counts), **entries}

    def _notes(self) -> Notes:
        """Return the JSON values that the checkpoint and the published executor both have."""
        reports = self.env.hierarchy.report(), self.dev_env.hierarchy.report()
        notes = {
            "env_steps": self.budget.steps_before(self.steps_done),
            "planner": add_counts(*reports, self._earlier_counts),
            "decoding": decoding_of(self.env.hierarchy.planner),
            "map": files_digest(self.env),
        }
        # The oldest stored weights have the raw encoding: they read images as flat vectors, and
        # give unscaled actions. This note marks all other weights.
        if not self.learner.setup.raw_encoding:
            notes.update(ENCODING_NOTE)
        return notes

    def _check_same_inputs(self, state: State) -> None:
        """Refuse a checkpoint that was made under another planner, or on other maps."""
        now = self._notes()
        stored_planner = {"planner": state["planner"]["fingerprint"]}
        check_resumable(self.run, stored_planner, {"planner": now["planner"]["fingerprint"]})
        check_resumable(self.run, state.get("decoding", {}), now["decoding"])
        check_resumable(self.run, {"map": state.get("map", now["map"])}, {"map": now["map"]})


class JointRL(ExecutorRL):
    """Trains the planner on the decisions that it makes, while the executor learns or is frozen.

    Attributes:
        distillation: What a language model is to be taught after this stage, if anything.
    """

    distillation: Distillation | None = None

    def is_needed(self) -> bool:
        return super().is_needed() or tuned_planner_kind(self.run / PLANNER) is None

    def start(self, resources: contextlib.ExitStack) -> None:
        super().start(resources)
        resources.callback(self.planner_learner.close)

    def step(self, index: int) -> Metrics:
        hierarchy = self.env.hierarchy
        # During the warm start, the rule is a teacher: its choice labels each decision for the
        # planner to imitate. The warm start lasts for whole epochs, so the learning curve has a
        # point at its end.
        warm_start_steps = round(self.config.tuning.warm_start * self.config.whole_steps)
        teacher = hierarchy.rule if self.budget.steps_before(index) < warm_start_steps else None

        self._decisions: list[Decision] = []
        self._has_updated = False
        self._is_collecting = True
        self.planner_learner.share_done = self.budget.steps_before(index) / self.budget.total
        self.planner_learner.begin_epoch()
        with hierarchy.listen(
            self._collect,
            on_open=self.planner_learner.on_open,
            teacher=teacher,
            exchanges=self.planner_learner.wants_exchanges,
        ):
            metrics = super().step(index)
            # The decisions that are still open are only cut off by the epoch, so they are dropped.
            self._is_collecting = False
        # The decisions left over get an update if they are at least a quarter of the usual number,
        # or if the epoch has had no update.
        is_worth_an_update = len(self._decisions) >= self._decisions_per_update / 4
        if self._decisions and (is_worth_an_update or not self._has_updated):
            with seeded(self.budget.seed_of(index) + 1):
                self._update_planner()
        self.planner_learner.end_epoch()
        return metrics | self.planner_learner.metrics()

    def finish(self) -> None:
        super().finish()
        folder = self.run / PLANNER
        self.distillation = self.planner_learner.save(folder)
        if self.distillation is None and (folder / ADAPTER_CONFIG).exists():
            earlier_steps = self._earlier_planner_steps
            steps = None if earlier_steps is None else earlier_steps + self.config.whole_steps
            write_tuning_record(folder, self.planner_learner.settings.method, steps)

    def state_dict(self) -> State:
        state = super().state_dict()
        for name, value in self.planner_learner.state_dict().items():
            state[f"{_LEARNER_PREFIX}/{name}"] = value
        return state

    def load_state_dict(self, state: State) -> None:
        state = upgrade_tuning_checkpoint(state, _LEARNER_PREFIX)
        super().load_state_dict(state)
        self.planner_learner.load_state_dict(under_prefix(_LEARNER_PREFIX, state))

    def _make_learners(self) -> None:
        super()._make_learners()
        hierarchy = self.env.hierarchy
        self.planner_learner = planner_learner_for(self.config, self.env)
        # A run resumes only under the planner that it started from, which the learner replaces.
        self.planner_learner.fingerprint = hierarchy.report()["fingerprint"]
        hierarchy.planner = self.planner_learner
        agents = self.env.num_envs * len(self.env.agents)
        fewest_decisions = _FEWEST_DECISIONS_PER_AGENT * agents
        self._decisions_per_update = max(self.config.tuning.rollout, fewest_decisions)

    def _prepare_dev_planner(self) -> str:
        hierarchy = self.dev_env.hierarchy
        if "planner" in self.config.evaluation or hierarchy.translator is None:
            return hierarchy.spec
        hierarchy.planner = self.planner_learner.for_evaluation(hierarchy.translator)
        return self.planner_learner.source

    def _collect(self, decision: Decision) -> None:
        """Keep a decision whose subgoal has ended, and update the planner once there are enough."""
        if not self._is_collecting:
            return
        self._decisions.append(decision)
        if len(self._decisions) >= self._decisions_per_update:
            self._update_planner()

    def _update_planner(self) -> None:
        self.planner_learner.share_done = self.budget.share_done
        self.planner_learner.update(self._decisions)
        self._decisions = []
        self._has_updated = True
