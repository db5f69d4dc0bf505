"""The method ``teach``: a language model learns to plan as an environment's rule does.

Its stages collect the rule's answer to each prompt, fine-tune an adapter on those answers, and
measure the agreement on fresh episodes, which is the *exam*. The rule is the *teacher*, and the
option that it chooses is a *label*. A *question* is a prompt with its options. A *detour* is a
random option that is pursued in place of the rule's.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from hierwrap.core.decisions import Decision
from hierwrap.core.errors import InputError
from hierwrap.core.parts import Planner, Translator
from hierwrap.core.questions import Labels, Question, Questions
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan
from hierwrap.policies.llm.finetune import Examples, FineTuning, Settings
from hierwrap.policies.llm.local import LocalLLM
from hierwrap.policies.training import SingleStep, Stage, run_stages, torch_threads
from hierwrap.runs.config import Config
from hierwrap.runs.numeric.executors import make_env
from hierwrap.runs.numeric.untrained import untrained_executor
from hierwrap.runs.planners.exam import sit_exam
from hierwrap.runs.planners.provenance import write_agreement
from hierwrap.runs.progress import Progress, silent
from hierwrap.runs.rollout import play_steps

_DETOUR_RATE = 0.3


def teach(
    config: Config,
    model: str,
    out: Path,
    settings: Settings,
    progress: Progress = silent,
    others: Sequence[Config] = (),
) -> dict[str, Any]:
    """Write an adapter to ``out``, and return how often it agrees with the rule on fresh seeds.

    Args:
        config: Gives the environment, and the number of ``steps`` to play under its rule.
        model: ``MODEL[@REVISION]`` on the Hugging Face hub, or a folder.
        others: Further environments in which the same adapter is to plan.
    """
    teaching = _Teaching([config, *others], model, out, settings, progress)
    with torch_threads(config.threads):
        run_stages(teaching.stages())
    return teaching.report


class _Teaching:
    """The stages of ``teach``, and what each hands to the next."""

    def __init__(
        self, configs: list[Config], model: str, out: Path, settings: Settings, progress: Progress
    ) -> None:
        self._progress = progress
        self._configs = configs
        self._model = model
        self._out = out
        self._settings = settings
        self._labels: Labels = {}
        self.report: dict[str, Any] = {}

    def stages(self) -> list[Stage]:
        fine_tuning = FineTuning("teach", self._out, self._settings, self._examples)
        fine_tuning.report_to(lambda done, steps, loss: self._progress("teach", done, steps))
        return [SingleStep("label", self._collect), fine_tuning, SingleStep("exam", self._examine)]

    def _collect(self) -> None:
        self._labels = label_prompts(self._configs, "train", _DETOUR_RATE, self._progress)

    def _examples(self) -> Examples:
        """Pair each prompt with the rule's commonest answer to it."""
        pairs = []
        for question, answers in self._labels.items():
            commonest, _ = answers.most_common(1)[0]
            pairs.append((question.prompt, commonest))
        options = [question.options for question in self._labels]
        return Examples(self._model, pairs, options=options)

    def _examine(self) -> None:
        """Write how often the model agrees with the rule, without the adapter and with it."""
        exam = label_prompts(self._configs, "test", detour_rate=0, progress=self._progress)
        untaught = {question: exam[question] for question in exam if question not in self._labels}
        zero_shot = LocalLLM(self._model, dtype=self._settings.dtype)
        taught = LocalLLM(adapter=self._out, dtype=self._settings.dtype)
        self.report = {
            "env_steps": sum(config.whole_steps for config in self._configs),
            "prompts_taught": len(self._labels),
            "decisions_examined": _count_decisions(exam),
            "decisions_with_untaught_prompts": _count_decisions(untaught),
            "zero_shot_agreement": self._agreement(zero_shot, exam, "zero-shot exam"),
            "taught_agreement": self._agreement(taught, exam, "exam"),
        }
        write_agreement(self._out, self.report)

    def _agreement(self, llm: LocalLLM, exam: Labels, stage: str) -> float:
        """Return the share of the rule's decisions that a model makes too."""
        replies = sit_exam(llm, list(exam), partial(self._progress, stage))
        agreed = sum(answers[reply] for answers, reply in zip(exam.values(), replies, strict=True))
        return round(agreed / _count_decisions(exam), 4)


def label_prompts(
    configs: Sequence[Config], purpose: str, detour_rate: float, progress: Progress = silent
) -> Labels:
    """Play each config for its ``steps``, and return the rule's answers to the prompts met.

    Args:
        purpose: ``"train"`` or ``"test"``, which chooses the episodes' seeds.
        detour_rate: The share of decisions in which a random option is pursued in place of the
            rule's. That shows the model how the rule recovers from mistakes.
    """
    labels: Labels = {}

    def count_label(decision: Decision) -> None:
        if decision.label is not None:
            question = Question(decision.prompt, decision.options)
            labels.setdefault(question, Counter())[decision.label] += 1

    for number, config in enumerate(configs, start=1):
        with closing(make_env(config, config.worlds, planner="rule")) as env:
            hierarchy = env.hierarchy
            if hierarchy.rule is None or hierarchy.translator is None:
                raise InputError(f"{config.env_id} writes no prompts. Give its wrapper describe=.")
            hierarchy.planner = _RuleWithDetours(hierarchy.rule, hierarchy.translator, detour_rate)
            seed = config.episode_seed(purpose)
            with hierarchy.listen(on_open=count_label, teacher=hierarchy.rule):
                executor = untrained_executor(env, seed)
                steps_per_world = config.steps // config.worlds
                report = partial(_report_steps, progress, f"{purpose} labels {number}", config)
                play_steps(env, executor, seed, steps_per_world, report)
    return labels


def _report_steps(progress: Progress, stage: str, config: Config, steps_per_world: int) -> None:
    progress(stage, steps_per_world * config.worlds, config.whole_steps)


class _RuleWithDetours:
    """A planner that follows a rule, except that it takes a random option now and then."""

    source = "rule"

    def __init__(self, rule: Planner, translator: Translator, detour_rate: float) -> None:
        self._rule = rule
        self._translator = translator
        self._questions = Questions(translator, options_for="Teaching")
        self._detour_rate = detour_rate

    def plan(self, situations: Situations) -> list[Plan]:
        return self.plan_from_teacher(situations, self._rule.plan(situations))

    def plan_from_teacher(
        self, situations: Situations, teacher_plans: Sequence[Plan]
    ) -> list[Plan]:
        """Return the rule's plans, with some of them replaced by detours.

        While a teacher listens, the Hierarchy calls this in place of ``plan``, with the teacher's
        plans. The rule is thus asked only once, for both the label and the subgoal.
        """
        plans = list(teacher_plans)
        for index, question in enumerate(self._questions.ask(situations)):
            situation = situations[index]
            has_answer = self._questions.label(plans[index], question, situation) is not None
            if has_answer and situation.rng.random() < self._detour_rate:
                detour = question.options[situation.rng.integers(len(question.options))]
                plans[index] = self._translator.read(detour, situation)
        return plans


def _count_decisions(labels: Labels) -> int:
    return sum(answers.total() for answers in labels.values())
