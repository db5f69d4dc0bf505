"""The methods that can be compared, and how each is put together to play."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from hierwrap.core.episodes import Step, memory_of
from hierwrap.core.errors import InputError
from hierwrap.core.specs import PlannerLike
from hierwrap.envs.text.raw_view import RAW_PROMPTS, RawPrompts, Transcript
from hierwrap.envs.text.task import Prompts, TextTask
from hierwrap.envs.text.trained_views import TrainedView, planner_view, read_view
from hierwrap.policies.baselines.react import CONTEXT_CHARACTERS, ReAct
from hierwrap.policies.baselines.reflexion import Reflexion
from hierwrap.policies.baselines.swiftsage import SwiftSage
from hierwrap.policies.executors.text.actor import Actor, Agent, SourcedAction, View
from hierwrap.policies.llm import LocalLLM, specs
from hierwrap.policies.llm.caching import CachingLLM
from hierwrap.policies.llm.sources import find_adapter
from hierwrap.registry.text_tasks import find_text_task
from hierwrap.runs.config import Config
from hierwrap.runs.text.playing import Turn
from hierwrap.runs.text.settings import Multi2Settings
from hierwrap.wrappers.actions import split_done


class Method(NamedTuple):
    """Which of the `Trainer`'s procedures a method takes, and the subfolders that it plays with."""

    procedure: str = ""
    rl: bool = False
    planner: str = ""
    executor: str = ""
    online: bool = False


METHODS = {
    "multi2": Method("multi2", True, "planner", "executor"),
    "multi2-online": Method("multi2", True, "planner", "executor-online", online=True),
    "multi2-sft": Method("multi2", False, "planner", "executor-sft"),
    "glider": Method("glider", True, "shared", "shared"),
    "single": Method("flat", True, executor="flat"),
    "swiftsage": Method("flat", False, executor="flat-sft"),
    "react": Method(),
    "reflexion": Method(),
}
_SERVED = "openai:"
_SPEC_MAX_TOKENS = 150  # What a lora: spec has unless it says otherwise.


class Player:
    """An agent as a text executor. Call it with turns, or `act` in one environment.

    Attributes:
        action_sources: How many of the actions from `act` came from each source, such as
            ``"llm, cut off"``.
    """

    def __init__(
        self, agent: Agent, prompts: Prompts, fingerprint: str, models: Sequence[CachingLLM]
    ) -> None:
        self._models = models
        self.agent, self.fingerprint, self._prompts = agent, fingerprint, prompts
        self._episodes: dict[int, tuple[str, str]] = {}
        self._steps: list[Step] = []
        self._last: tuple[str, bool] | None = None
        self.action_sources: Counter[str] = Counter()

    @property
    def tokens_used(self) -> int:
        return sum(llm.tokens_used for llm in self._models)

    def __call__(self, turns: Sequence[Turn]) -> list[SourcedAction]:
        return self.agent([self._view(turn) for turn in turns])

    def act(self, info: dict[str, Any]) -> str:
        """Return the action for the ``info`` that ``reset`` or ``step`` has just given."""
        memory = memory_of(info)
        if self._last is None or len(memory.recent) <= 1:
            self._steps = []
        else:
            self._steps.append(Step.from_info(info, subgoal=self._last[0], done=self._last[1]))
        ((action, source),) = self([Turn(0, info["subgoal"], memory, tuple(self._steps))])
        self.action_sources[source] += 1
        self._last = info["subgoal"], split_done(action)[1]
        return action

    def _view(self, turn: Turn) -> View:
        world, subgoal, memory, steps = turn
        if isinstance(self._prompts, RawPrompts) != isinstance(memory, Transcript):
            wanted = "a raw" if isinstance(self._prompts, RawPrompts) else "the prepared"
            raise InputError(
                f"This executor reads {wanted} view, which the environment does not give. Make "
                "the environment with the prompt= that the executor was trained on."
            )
        if not steps or world not in self._episodes:
            self._episodes[world] = memory.task, memory.observation
        own = takewhile(lambda step: step.subgoal == subgoal and not step.done, reversed(steps))
        scores = [step.score for step in steps]
        return View(
            prompt=self._prompts.executor(memory, subgoal, len(list(own))),
            options=self._prompts.options(memory, subgoal),
            repeated=self._prompts.repeated(memory),
            task=memory.task,
            scene=self._prompts.scene(memory),
            history=[(step.action, step.observation) for step in steps],
            idle=len(scores) - 1 - scores.index(max(scores)) if scores else 0,
            episode=self._episodes[world],
            opening=self._episodes[world][1],
            world=world,
        )


def given_arguments(config: Config) -> dict[str, Any]:
    return {key.lower(): value for key, value in config.env_arguments.items()}


def text_task(config: Config) -> TextTask:
    return find_text_task(config.env_id, given_arguments(config).get("prompt"))


def make_player(config: Config, run: Path | None) -> Player:
    """Return the config's executor, with a run's adapters or else the shipped ones."""
    settings: Multi2Settings = config.executor_settings
    stage = METHODS[config.executor].executor
    remedies = {"constrain": settings.constrain, "break_loops": settings.break_loops}
    prompted: dict[str, Any] = {**remedies, "context_characters": settings.context_characters}
    task = text_task(config)
    is_served = served(config)
    found = adapter(config, run, stage) if stage and not is_served else None
    trained = trained_view(config, found)
    if trained is not None:
        check_executor_view(trained.prompt, task.prompt)
    llm = model(config, found)
    models = [llm]
    agent: Agent
    if not stage:
        agent = (Reflexion if config.executor == "reflexion" else ReAct)(llm, **prompted)
    else:
        agent = Actor(
            llm, declares=bool(METHODS[config.executor].planner), tidies=is_served, **remedies
        )
    if config.executor == "swiftsage":
        models.append(model(config, None))
        agent = SwiftSage(agent, ReAct(models[-1], **prompted), settings.patience)
    fingerprint = f"{config.executor} {llm.fingerprint} {remedies}"
    if not isinstance(agent, Actor):
        # The first release's prompted agents read less, and their episodes must not be mixed in.
        fingerprint += " conversation"
        if is_served and settings.context_characters != CONTEXT_CHARACTERS:
            fingerprint += f" of {settings.context_characters} characters"
    return Player(agent, task.prompts, fingerprint, models)


def check_executor_view(trained: str, given: str) -> None:
    """Refuse other prompts than an executor learnt. Prepared views differ only for the planner."""
    is_raw = trained in RAW_PROMPTS or given in RAW_PROMPTS
    if is_raw and trained != given:
        raise InputError(
            f"The executor is trained on prompt={trained!r}, so it cannot read prompt={given!r}. "
            "Evaluate it on the prompt of its training, or train a run on the other."
        )


def trained_view(config: Config, adapter: str | None) -> TrainedView | None:
    """Return what an adapter, given by its folder or its shipped name, was trained on."""
    if adapter is None:
        return None
    return read_view(find_adapter(adapter).folder, find_text_task(config.env_id).prompt)


def reply_room(config: Config, adapter: str | None) -> int:
    """Return ``max_tokens``, or more if the adapter was taught a longer reply."""
    view = trained_view(config, adapter)
    return max(config.executor_settings.max_tokens, view.reply_tokens if view else 0)


def served(config: Config) -> bool:
    return config.executor_settings.model.startswith(_SERVED)


def load_planner(config: Config, run: Path | None) -> PlannerLike:
    """Return the planner that was trained with the executor, unless the config names another."""
    stage = METHODS[config.executor].planner
    if config.planner or not stage:
        return config.planner or "none"
    if served(config):
        return model(config, None)
    found = adapter(config, run, stage)
    settings: Multi2Settings = config.executor_settings
    if settings.temperature:
        return model(config, found)
    options = []
    room = reply_room(config, found)
    if room > _SPEC_MAX_TOKENS:
        options.append(f"max_tokens={room}")
    if settings.play_dtype != "float32":
        options.append(f"dtype={settings.play_dtype}")
    return f"lora:{found}?{'&'.join(options)}" if options else f"lora:{found}"


def env_arguments(config: Config, run: Path | None) -> dict[str, Any]:
    """Return the environment's arguments, unless the planner was trained on another view."""
    taught = {"prompt": text_task(config).prompt, "queue": config.executor_settings.whole_plan}
    arguments: dict[str, Any] = {
        **({} if config.planner else taught),
        **given_arguments(config),
        "planner": load_planner(config, run),
    }
    check_planner_view(config, arguments)
    return arguments


def check_planner_view(config: Config, arguments: dict[str, Any]) -> None:
    """Refuse a planner that was trained on another view than the one that the executor gets."""
    default = find_text_task(config.env_id).prompt
    planner = arguments["planner"]
    prompt, _ = planner_view(planner, arguments.get("prompt"), arguments.get("queue"), default)
    if prompt in RAW_PROMPTS or default in RAW_PROMPTS:
        # Under a raw view both roles read the same prompts, so the planner's must be the config's.
        planner_view(planner, text_task(config).prompt, None, default)


def model(config: Config, adapter: str | None) -> CachingLLM:
    """Return the served model, or else the backbone, bare or with an adapter."""
    settings: Multi2Settings = config.executor_settings
    if served(config):
        return specs.openai(settings.model.removeprefix(_SERVED))
    return LocalLLM(
        None if adapter else settings.model,
        adapter,
        temperature=settings.temperature,
        max_tokens=reply_room(config, adapter),
        dtype=settings.play_dtype,
        seed=config.seed,
    )


def adapter(config: Config, run: Path | None, stage: str) -> str:
    """Return the folder of a run's adapter, or the name of the shipped one."""
    if run is not None and (run / stage).is_dir():
        return str(run / stage)
    shipped = text_task(config).adapters
    if run is None and stage in shipped and config.executor_settings.model == Multi2Settings.model:
        return shipped[stage]
    lack = f"{run} has no" if run else "For this model and executor, hierwrap ships no"
    raise InputError(
        f"{lack} {stage!r} adapter. Train one with `hierwrap train PRESET --executor "
        f"{config.executor}`, and evaluate that run's folder."
    )
