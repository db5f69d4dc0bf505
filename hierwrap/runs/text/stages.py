"""Multi² and its trained baselines, each as a list of stages.

Every stage that trains writes a PEFT folder under its own name in the run folder, and
``agents.METHODS`` says which of those folders an agent then plays with.

*Cloning* is supervised fine-tuning (SFT) on demonstrations. A *draw* is a stage's training set,
which is sampled until a budget of tokens is spent. The *review* is the planner's second draw, which
favours the kinds of decision that it still gets wrong. The *auxiliary data* are further episodes
from which only the executor learns, such as ScienceWorld's walks between random rooms.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from hierwrap.envs.text.trained_views import TrainedView, read_view, write_view
from hierwrap.policies.llm.finetune import Examples, FineTuning
from hierwrap.policies.llm.training import AdapterStage
from hierwrap.policies.multi2.implicit_q import ImplicitQLearning, Online, Transition
from hierwrap.policies.multi2.settings import CloningSettings, Multi2Settings
from hierwrap.policies.training import Callback, SingleStep, Stage
from hierwrap.runs.config import Config
from hierwrap.runs.metrics import MetricsLog, add_row, read_metrics
from hierwrap.runs.migrations import is_format_1_adapter
from hierwrap.runs.progress import Progress
from hierwrap.runs.text.agent_evaluation import evaluate_on_dev
from hierwrap.runs.text.agents import METHODS, TextMethod
from hierwrap.runs.text.own_play import OwnPlay
from hierwrap.runs.text.training_data import TrainingData

Draw = Callable[[], list[Transition]]
"""Returns a stage's training set, when the stage starts."""


class TextStages:
    """Builds the stages of a text run's method.

    Args:
        run: The run's folder.
    """

    def __init__(
        self, config: Config, data: TrainingData, own_play: OwnPlay, run: Path, progress: Progress
    ) -> None:
        self._own_play = own_play
        self._config = config
        self._settings: Multi2Settings = config.executor_settings
        self._method = METHODS[config.executor]
        self._data = data
        self._run = run
        self._progress = progress

    def build(self) -> list[Stage]:
        """Return the stages. A method that only prompts a model has none."""
        procedures = {"multi2": self._multi2, "glider": self._glider, "flat": self._flat}
        if not self._method.procedure:
            return []
        stages: list[Stage] = [SingleStep("data", self._data.load)]
        stages.extend(procedures[self._method.procedure]())
        if self._method.online:
            stages.extend(self._online_rounds())
        if self._method.play:
            stages.extend(self._play_rounds())
        return stages

    def _multi2(self) -> list[Stage]:
        """Return the stages that clone each level and improve the executor (algorithms 1 and 2)."""
        settings = self._settings
        data = self._data
        plans = partial(data.planner_draw, settings.planner_tokens)
        stages: list[Stage] = [SingleStep("auxiliary data", data.load_auxiliary_episodes)]
        if settings.review_tokens:
            review = partial(data.review_draw, self._run / "planner-sft")
            stages.append(self._cloning("planner-sft", plans, settings.planner_sft))
            stages.append(
                self._cloning("planner", review, settings.planner_sft, start="planner-sft")
            )
        else:
            stages.append(self._cloning("planner", plans, settings.planner_sft))

        cloning = self._cloning("executor-sft", data.executor_draw, settings.executor_sft)
        stages.append(self._evaluated(cloning))
        if self._method.rl:
            steps = partial(data.executor_rl_draw, settings.rl_tokens)
            stages.append(self._evaluated(self._rl("executor", steps, start="executor-sft")))
        return stages

    def _glider(self) -> list[Stage]:
        """Return Glider's stages, which train one adapter as both the planner and the executor."""
        settings = self._settings
        data = self._data

        def cloning_draw() -> list[Transition]:
            plans = data.planner_draw(settings.planner_tokens + settings.review_tokens)
            return plans + data.executor_draw()

        def rl_draw() -> list[Transition]:
            half = (settings.rl_tokens + 1) // 2
            return data.planner_draw(half) + data.executor_rl_draw(half)

        stages: list[Stage] = [
            SingleStep("auxiliary data", data.load_auxiliary_episodes),
            self._evaluated(self._cloning("shared-sft", cloning_draw, settings.planner_sft)),
        ]
        if self._method.rl:
            stages.append(self._evaluated(self._rl("shared", rl_draw, start="shared-sft")))
        return stages

    def _flat(self) -> list[Stage]:
        """Return the stages of an agent with no planner. It clones on both levels' budgets."""
        settings = self._settings
        tokens = settings.planner_tokens + settings.review_tokens + settings.executor_tokens
        actions = partial(self._data.flat_draw, tokens)
        stages = [self._evaluated(self._cloning("flat-sft", actions, settings.executor_sft))]
        if self._method.rl:
            rl = self._rl("flat", self._data.flat_rl_draw, start="flat-sft")
            stages.append(self._evaluated(rl))
        return stages

    def _online_rounds(self) -> list[Stage]:
        """Improve the executor on its own play, in rounds (the third stage of Multi²'s code)."""
        settings = self._settings.online
        # In every round, a KL penalty holds the executor near the one from offline RL.
        online = Online(reference=self._run / "executor", kl=settings.kl)
        stages: list[Stage] = []
        previous = "executor"
        for number in range(1, settings.rounds + 1):
            is_last = number == settings.rounds
            name = "executor-online" if is_last else f"executor-online-{number}"
            play = partial(self._own_play.play_online_round, self._run / previous, number)
            stages.append(SingleStep(f"play {number}", play))
            rl = self._rl(name, self._own_play.online_draw, start=previous, online=online)
            stages.append(self._evaluated(rl))
            previous = name
        return stages

    def _play_rounds(self) -> list[Stage]:
        """Improve each role on the good parts of its own play, in rounds."""
        settings = self._settings
        own_play = self._own_play
        planning = replace(settings.planner_sft, learning_rate=settings.play.learning_rate)
        acting = replace(settings.executor_sft, learning_rate=settings.play.learning_rate)
        final = self._method
        actions = own_play.executor_draw if final.planner else own_play.flat_draw
        previous = METHODS["multi2-sft" if final.planner else "single-sft"]
        stages: list[Stage] = []
        for number in range(1, settings.play.rounds + 1):
            suffix = "" if number == settings.play.rounds else f"-{number}"
            method = final._replace(executor=final.executor + suffix)
            stages.append(
                SingleStep(f"play {number}", partial(own_play.play_round, previous, number))
            )
            if final.planner:
                method = method._replace(planner=final.planner + suffix)
                plans = own_play.planner_draw
                stages.append(self._cloning(method.planner, plans, planning, previous.planner))
            stage = self._cloning(method.executor, actions, acting, previous.executor)
            stages.append(self._evaluated(stage, method.planner))
            previous = method
        return stages

    def _cloning(self, name: str, draw: Draw, settings: CloningSettings, start: str = "") -> Stage:
        """Return a stage of supervised fine-tuning, which may go on from the stage ``start``."""

        def make_examples() -> Examples:
            pairs = [(step.prompt, step.action) for step in self._prepare(name, draw, start)]
            return Examples(self._settings.model, pairs, self._run / start if start else None)

        settings = self._settings.for_stage(settings, self._config.seed)
        return self._logged(FineTuning(name, self._run / name, settings, make_examples))

    def _rl(self, name: str, draw: Draw, start: str, online: Online | None = None) -> Stage:
        """Return a stage of implicit Q-learning, which goes on from the stage ``start``."""
        stage = ImplicitQLearning(
            name,
            self._run / name,
            self._settings.for_stage(self._settings.rl, self._config.seed),
            self._settings.model,
            partial(self._prepare, name, draw, start),
            self._run / start,
            online,
        )
        return self._logged(stage)

    def _prepare(self, name: str, draw: Draw, start: str) -> list[Transition]:
        """Return a stage's training set, and write ``view.json`` beside its adapter.

        The file records the adapter's prompts, whether it gives whole plans, and its longest reply.
        """
        steps = draw()
        # A missing view.json marks an adapter that was begun in format 1. None is written, so that
        # the adapter resumes with the same draw.
        if is_format_1_adapter(self._run / name):
            return steps
        prompt = self._data.task.prompt
        reply_lengths = [self._data.reply_tokens(step.action) for step in steps]
        earlier_view = read_view(self._run / start, prompt) if start else None
        if earlier_view is not None:
            reply_lengths.append(earlier_view.reply_tokens)
        whole_plan = self._settings.whole_plan and name.startswith(("planner", "shared"))
        view = TrainedView(prompt, whole_plan, reply_tokens=max(reply_lengths, default=0))
        write_view(self._run / name, view)
        return steps

    def _logged(self, stage: AdapterStage) -> Stage:
        """Return the stage, set to write its metrics and to report its progress."""
        stage.callbacks.extend([_AddCpuTime(), MetricsLog(self._run)])
        stage.report_to(lambda done, steps, loss: self._progress(stage.name, done, steps))
        return stage

    def _evaluated(self, stage: Stage, planner: str = "") -> Stage:
        """Have a stage end in a point of the learning curve, with its adapter as the executor.

        Args:
            planner: The planner's adapter, if it is not the one that cloning gave.
        """
        cloned = {"multi2": "planner", "glider": stage.name, "flat": ""}[self._method.procedure]
        method = self._method._replace(executor=stage.name, planner=planner or cloned)
        stage.callbacks.append(
            _EvaluateOnDev(self._config, method, self._data, self._run, self._progress)
        )
        return stage


class _AddCpuTime(Callback):
    """Adds the CPU time since the stage started to each row, and rounds its loss."""

    def on_start(self, stage: Stage) -> None:
        self._start_time = time.process_time()

    def on_step(self, stage: Stage) -> None:
        row = stage.history[-1]
        row["loss"] = round(row["loss"], 4)
        row["cpu_seconds"] = round(time.process_time() - self._start_time, 1)


class _EvaluateOnDev(Callback):
    """Plays dev episodes when a stage has finished, unless the metrics hold that point already."""

    def __init__(
        self, config: Config, method: TextMethod, data: TrainingData, run: Path, progress: Progress
    ) -> None:
        self._config = config.for_evaluation()
        self._method = method
        self._data = data
        self._run = run
        self._progress = progress

    def on_finish(self, stage: Stage) -> None:
        name = f"{stage.name} on dev"
        if any(row["stage"] == name for row in read_metrics(self._run)):
            return
        progress = partial(self._progress, name)
        scores = evaluate_on_dev(self._config, self._method, self._run, progress)
        if scores is not None:
            row = {"stage": name, "step": stage.steps_done, "env_steps": self._data.env_steps}
            add_row(self._run, {**row, **scores})
