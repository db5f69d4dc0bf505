"""Puts a text agent together from a config: its executor, its planner and their models.

The setting ``prompt`` chooses a *view*, which is the way in which an episode is written into
prompts. A *raw* view holds only the environment's words. In a *prepared* view, a benchmark's code
parses and summarises them. The class ``View`` is what an agent reads for one action.

Multi² trains one adapter for each level, Glider one for both, and a flat agent has no planner.
ReAct and Reflexion only prompt a model, and SwiftSage lets a prompted model help a cloned one.
*Cloning* is supervised fine-tuning (SFT) on demonstrations.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hierwrap.core.episodes import Step, memory_of
from hierwrap.core.errors import InputError, quote
from hierwrap.core.specs import PlannerLike
from hierwrap.envs.text.action_view import ActionPrompts
from hierwrap.envs.text.raw_view import RawPrompts
from hierwrap.envs.text.task import Prompts, TextTask
from hierwrap.envs.text.trained_views import TrainedView, planner_view, read_view
from hierwrap.envs.text.transcript import Transcript
from hierwrap.envs.text.views import is_raw_view
from hierwrap.policies.baselines.random_action import RandomAction
from hierwrap.policies.baselines.react import CONTEXT_CHARACTERS, ReAct
from hierwrap.policies.baselines.reflexion import Reflexion
from hierwrap.policies.baselines.swiftsage import SwiftSage
from hierwrap.policies.llm import LocalLLM, specs
from hierwrap.policies.llm.caching import CachingLLM, digest
from hierwrap.policies.llm.sources import find_adapter
from hierwrap.policies.multi2.actor import Actor, Agent, SourcedAction, View
from hierwrap.policies.multi2.settings import Multi2Settings
from hierwrap.registry.text_tasks import find_text_task
from hierwrap.runs.config import Config
from hierwrap.runs.text.evaluation import find_protocol
from hierwrap.runs.text.playing import Turn
from hierwrap.wrappers.checks import split_done


class TextMethod(NamedTuple):
    """How a text agent is trained, and which of its run's adapters it plays with.

    Attributes:
        procedure: ``"multi2"``, ``"glider"`` or ``"flat"``. It is empty for a prompted agent.
        rl: Whether offline RL follows the cloning.
        planner: The folder of the planner's adapter, if there is a planner.
        executor: The folder of the executor's adapter, if it is trained.
        online: Whether online rounds follow the offline RL.
        play: Whether rounds of learning from play follow the cloning.
        uses_model: False for the baseline that draws a valid action at random.
    """

    procedure: str = ""
    rl: bool = False
    planner: str = ""
    executor: str = ""
    online: bool = False
    play: bool = False
    uses_model: bool = True


METHODS = {
    "multi2": TextMethod("multi2", rl=True, planner="planner", executor="executor"),
    "multi2-online": TextMethod(
        "multi2", rl=True, planner="planner", executor="executor-online", online=True
    ),
    "multi2-play": TextMethod(
        "multi2", planner="planner-play", executor="executor-play", play=True
    ),
    "multi2-sft": TextMethod("multi2", planner="planner", executor="executor-sft"),
    "glider": TextMethod("glider", rl=True, planner="shared", executor="shared"),
    "single": TextMethod("flat", rl=True, executor="flat"),
    "single-play": TextMethod("flat", executor="flat-play", play=True),
    "single-sft": TextMethod("flat", executor="flat-sft"),
    "swiftsage": TextMethod("flat", executor="flat-sft"),
    "react": TextMethod(),
    "reflexion": TextMethod(),
    "random-action": TextMethod(uses_model=False),
}
_SERVED_PREFIX = "openai:"
_MAX_TOKENS_OF_A_LORA_SPEC = 150  # The default max_tokens of a planner given as "lora:...".


class Player:
    """A text agent as an executor. Call it with a batch's turns, or ``act`` in one environment.

    Args:
        prompts: Writes what the agent reads.
        fingerprint: Identifies the agent, for an evaluation that is resumed.
        models: The agent's language models, whose tokens are counted.

    Attributes:
        action_sources: How many of the actions from ``act`` came from each source, such as
            ``"llm, cut off"``.
        last_prompts: The prompt behind each action of the latest call, if a fine-tuned model acts.
    """

    def __init__(
        self, agent: Agent, prompts: Prompts, fingerprint: str, models: Sequence[CachingLLM]
    ) -> None:
        self.agent = agent
        self.fingerprint = fingerprint
        self.action_sources: Counter[str] = Counter()
        self.last_prompts: list[str] | None = None
        self._prompts = prompts
        self._models = models
        self._openings: dict[int, tuple[str, str]] = {}
        """The task and the first observation of each world's episode."""
        self._steps: list[Step] = []
        """The steps of the episode that ``act`` plays."""
        self._last_action: tuple[str, bool] | None = None
        """The subgoal of ``act``'s last action, and whether that action declared it done."""

    @property
    def tokens_used(self) -> int:
        """The tokens that the agent's models have read and written."""
        return sum(llm.tokens_used for llm in self._models)

    def __call__(self, turns: Sequence[Turn]) -> list[SourcedAction]:
        views = [self._view(turn) for turn in turns]
        if isinstance(self.agent, Actor):
            self.last_prompts = [str(view.prompt) for view in views]
        return self.agent(views)

    def act(self, info: dict[str, Any]) -> str:
        """Return the action for the ``info`` that ``reset`` or ``step`` has just given."""
        memory = memory_of(info)
        is_first_step = len(memory.recent) <= 1  # the reset's observation is the first entry
        if self._last_action is None or is_first_step:
            self._steps = []
        else:
            subgoal, done = self._last_action
            self._steps.append(Step.from_info(info, subgoal=subgoal, done=done))

        turn = Turn(world=0, subgoal=info["subgoal"], memory=memory, steps=tuple(self._steps))
        action, source = self([turn])[0]
        self.action_sources[source] += 1
        _, declares_done = split_done(action)
        self._last_action = info["subgoal"], declares_done
        return action

    def _view(self, turn: Turn) -> View:
        """Return all that any kind of agent may read in a turn."""
        world, subgoal, memory, steps, job = turn
        reads_raw_view = isinstance(self._prompts, RawPrompts)
        if reads_raw_view != isinstance(memory, Transcript):
            wanted = "a raw" if reads_raw_view else "the prepared"
            raise InputError(
                f"This executor reads {wanted} view, which the environment does not give. Make "
                "the environment with the prompt= that the executor was trained on."
            )
        if not steps or world not in self._openings:
            self._openings[world] = memory.task, memory.observation
        _, first_observation = self._openings[world]
        return View(
            prompt=self._prompts.executor(memory, subgoal, _steps_under(subgoal, steps)),
            options=self._prompts.options(memory, subgoal),
            repeated=self._prompts.repeated(memory, subgoal),
            task=memory.task,
            scene=self._prompts.scene(memory),
            history=[(step.action, step.observation) for step in steps],
            idle=_steps_since_best_score(steps),
            episode=job or self._openings[world],  # all attempts at one variation share this key
            opening=first_observation,
            world=world,
        )


def _steps_under(subgoal: str, steps: Sequence[Step]) -> int:
    """Return how many of an episode's latest steps were taken under the present subgoal."""
    count = 0
    for step in reversed(steps):
        if step.subgoal != subgoal or step.done:
            break
        count += 1
    return count


def _steps_since_best_score(steps: Sequence[Step]) -> int:
    if not steps:
        return 0
    scores = [step.score for step in steps]
    return len(scores) - 1 - scores.index(max(scores))


def given_arguments(config: Config) -> dict[str, Any]:
    """Return the environment's arguments that a config gives, with their names in lower case."""
    return {key.lower(): value for key, value in config.env_arguments.items()}


def text_task(config: Config) -> TextTask:
    """Return the config's text benchmark, with the prompts and the arguments that it chooses."""
    return find_text_task(config.env_id, given_arguments(config).get("prompt"), config.env)


def evaluated_tasks(config: Config, task: TextTask) -> tuple[str, ...]:
    """Return the names of the tasks that a config evaluates: its ``task``, or its protocol's."""
    protocol = find_protocol(task, config.executor_settings.protocol)
    return task.task_names(given_arguments(config).get("task") or protocol.tasks)


def is_served(config: Config) -> bool:
    """Return whether the config's model is on a server, and not local."""
    return config.executor_settings.model.startswith(_SERVED_PREFIX)


def make_player(config: Config, run: Path | None, method: TextMethod | None = None) -> Player:
    """Return the config's executor, with a run's adapters, or shipped ones if ``run`` is ``None``.

    Args:
        method: Names the adapters to play with, such as an earlier stage's. The default is the
            final adapters of the config's executor.
    """
    settings: Multi2Settings = config.executor_settings
    method = method or METHODS[config.executor]
    task = text_task(config)
    if not method.uses_model:
        return Player(RandomAction(config.seed), task.prompts, config.executor, models=[])
    adapter = None
    if method.executor and not is_served(config):
        adapter = find_run_adapter(config, run, method.executor)
    trained = _trained_view(config, adapter)
    if trained is not None:
        check_executor_view(trained.prompt, task.prompt)

    llm = load_model(config, adapter)
    models = [llm]
    # These replace an action that is not among the options, or that keeps giving one observation.
    action_filters: dict[str, Any] = {
        "constrain": settings.constrain,
        "break_loops": settings.break_loops,
    }
    prompting: dict[str, Any] = {
        "context_characters": settings.context_characters,
        "examples": settings.examples,
    }
    agent: Agent
    if config.executor == "react":
        agent = ReAct(llm, **action_filters, **prompting)
    elif config.executor == "reflexion":
        agent = Reflexion(llm, **action_filters, **prompting)
    else:
        has_planner = bool(method.planner)
        # ``declares`` allows "[done]" after an action, which ends the subgoal. ``tidies`` keeps
        # only the action's line of a reply, as a served model may write more.
        agent = Actor(llm, declares=has_planner, tidies=is_served(config), **action_filters)
    if config.executor == "swiftsage":
        prompted_llm = load_model(config, adapter=None)
        models.append(prompted_llm)
        sage = ReAct(prompted_llm, **action_filters, **prompting)
        agent = SwiftSage(agent, sage, settings.patience)

    fingerprint = f"{config.executor} {llm.fingerprint} {action_filters}"
    if not isinstance(agent, Actor):
        # A prompted agent reads its episode as a conversation. A stored evaluation whose
        # fingerprint lacks this word was played with other prompts, and so must not resume.
        fingerprint += " conversation"
        if is_served(config) and settings.context_characters != CONTEXT_CHARACTERS:
            fingerprint += f" of {settings.context_characters} characters"
        if settings.examples:
            fingerprint += f" with examples {digest(settings.examples)}"
    return Player(agent, task.prompts, fingerprint, models)


def uses_of_valid_actions(config: Config) -> list[str]:
    """Return the ways in which a list of actions helps the config's agent. It may be empty."""
    settings: Multi2Settings = config.executor_settings
    task = text_task(config)
    method = METHODS[config.executor]
    if not method.uses_model:
        return ["drawn at random"]
    is_prompted = not method.procedure or config.executor == "swiftsage"
    tells_possible = isinstance(task.prompts, ActionPrompts) and bool(method.planner)
    uses = {
        "listed in the prompt": task.has_valid_actions and is_prompted,
        "the prompt says if the subgoal is one": task.has_valid_actions and tells_possible,
        "constrain": settings.constrain,
        "break_loops": settings.break_loops,
    }
    return [use for use, applies in uses.items() if applies]


def load_planner(config: Config, run: Path | None, method: TextMethod | None = None) -> PlannerLike:
    """Return the planner that was trained with the executor, unless the config names another."""
    settings: Multi2Settings = config.executor_settings
    method = method or METHODS[config.executor]
    if config.planner or not method.planner:
        return config.planner or "none"
    if settings.planner_model:
        return _served_model(settings.planner_model)
    if is_served(config):
        return load_model(config, adapter=None)
    adapter = find_run_adapter(config, run, method.planner)
    # A planner that samples needs the run's seed, which load_model gives it.
    if settings.temperature:
        return load_model(config, adapter)

    options = []
    room = reply_room(config, adapter)
    if room > _MAX_TOKENS_OF_A_LORA_SPEC:
        options.append(f"max_tokens={room}")
    if settings.play_dtype != "float32":
        options.append(f"dtype={settings.play_dtype}")
    return f"lora:{adapter}?{'&'.join(options)}" if options else f"lora:{adapter}"


def env_arguments(
    config: Config, run: Path | None, method: TextMethod | None = None
) -> dict[str, Any]:
    """Return the arguments with which the agent's environment is made, its planner included."""
    arguments: dict[str, Any] = {}
    if not config.planner:  # the run's planner is asked as it was trained
        arguments["prompt"] = text_task(config).prompt
        # With a queue, the subgoals of one reply are pursued in turn before the planner is asked.
        arguments["queue"] = config.executor_settings.whole_plan
        if config.executor_settings.break_loops and text_task(config).has_valid_actions:
            arguments["break_loops"] = True
    arguments.update(given_arguments(config))
    arguments["planner"] = load_planner(config, run, method)
    check_planner_view(config, arguments)
    return arguments


def check_executor_view(trained: str, given: str) -> None:
    """Refuse a ``given`` view whose prompts differ from those that the executor was trained on.

    Any two prepared views pass, because they differ only in the planner's prompts.
    """
    is_raw = is_raw_view(trained) or is_raw_view(given)
    if is_raw and trained != given:
        raise InputError(
            f"The executor is trained on prompt={trained!r}, so it cannot read prompt={given!r}. "
            "Evaluate it on the prompt of its training, or train a run on the other."
        )


def check_planner_view(config: Config, arguments: dict[str, Any]) -> None:
    """Refuse a planner that was trained on another view than the one that the executor gets."""
    default = find_text_task(config.env_id).prompt
    planner = arguments["planner"]
    # planner_view raises an error if the planner was trained on another prompt than it is given.
    prompt, _ = planner_view(planner, arguments.get("prompt"), arguments.get("queue"), default)
    if is_raw_view(prompt) or is_raw_view(default):
        # Under a raw view both roles read the same prompts, so the planner's must be the config's.
        planner_view(planner, text_task(config).prompt, queue=None, default_prompt=default)


def reply_room(config: Config, adapter: str | None) -> int:
    """Return a reply's token limit: ``max_tokens``, or more if the adapter learnt longer ones."""
    view = _trained_view(config, adapter)
    longest_taught = 0 if view is None else view.reply_tokens
    return max(config.executor_settings.max_tokens, longest_taught)


def find_run_adapter(config: Config, run: Path | None, name: str) -> str:
    """Return the folder of a run's adapter, or without a run the name of the shipped one."""
    if run is not None and (run / name).is_dir():
        return str(run / name)
    shipped = text_task(config).adapters
    has_default_model = config.executor_settings.model == Multi2Settings.model
    if run is None and name in shipped and has_default_model:
        return shipped[name]
    lack = f"{run} has no" if run else "For this model and executor, hierwrap ships no"
    raise InputError(
        f"{lack} {name!r} adapter. Train one with `hierwrap train PRESET --executor "
        f"{config.executor}`, and evaluate that run's folder."
    )


def _trained_view(config: Config, adapter: str | None) -> TrainedView | None:
    """Return what an adapter, given by its folder or its shipped name, was trained on."""
    if adapter is None:
        return None
    return read_view(find_adapter(adapter).folder, find_text_task(config.env_id).prompt)


def _served_model(spec: str) -> CachingLLM:
    if not spec.startswith(_SERVED_PREFIX):
        raise InputError(f"Write {quote(spec)} as openai:MODEL, or give it as the planner.")
    return specs.openai(spec.removeprefix(_SERVED_PREFIX))


def load_model(config: Config, adapter: str | None) -> CachingLLM:
    """Return the served model, or else the local one, bare or with an adapter."""
    settings: Multi2Settings = config.executor_settings
    if is_served(config):
        return _served_model(settings.model)
    return LocalLLM(
        None if adapter else settings.model,  # an adapter names its model itself
        adapter,
        temperature=settings.temperature,
        max_tokens=reply_room(config, adapter),
        dtype=settings.play_dtype,
        seed=config.seed,
    )
