"""The calls into ScienceWorld 1.2.3, each doing no more than it must."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from hierwrap.envs.scienceworld.jvm import Jvm, SimulatorError

# The stock simulator builds every family of tasks at each load, which is most of a load's cost.
# These families draw random numbers as they are built, in this order, so each depends on those
# before it. With each go its draws, and the serial numbers that its objects take.
_RANDOM_FAMILIES = {
    "TaskChangeOfState": (32, 360),
    "TaskElectricalConductivity2": (24, 120),
    "TaskFindLivingNonLiving": (640, 5160),
    "TaskChemistryMixPaint": (4, 222),
    "TaskIdentifyLifeStages2": (80, 2850),
    "TaskMendelianGenetics1": (140, 360),
    "TaskMendelianGenetics2": (1080, 600),
    "TaskUseInstrumentThermometer": (720, 1173),
    "TaskUseInstrumentThermometer2": (25, 303),
    "TaskUseInstrumentThermometer3": (775, 2883),
}
_HELP_COMMANDS = ("help", "objects", "task")


class Outcome(NamedTuple):
    """What follows an action. ``look`` and ``inventory`` take no simulated time."""

    observation: str
    score: int
    completed: bool
    moves: int
    look: str
    inventory: str


class Simulator:
    """One JVM, which holds one world at a time."""

    def __init__(self, timeout: float = 60.0) -> None:
        self.jvm = Jvm(timeout)
        with self.jvm.guard():
            self._package = self.jvm.classes.scienceworld
            self._api = self._package.runtime.pythonapi.PythonInterface()
            self._maker = self._api.taskMaker()
            self._random = getattr(getattr(self.jvm.classes.scala.util, "Random$"), "MODULE$")
            self._some = self.jvm.classes.scala.Some
            self._serials = getattr(getattr(self.jvm.classes.util, "UniqueIdentifier$"), "MODULE$")
            self._build_house = self._package.environments.EnvironmentMaker.mkKitchenEnvironment
            self._new_world = self._package.runtime.AgentInterface
        self._world: Any = None
        self._last = (0, False)
        self._splits: dict[tuple[str, str], range] = {}
        self._families: dict[str, tuple[str, Any]] = {}

    def variations(self, task: str, split: str) -> range:
        """Return the variations of a task in ``"train"``, ``"dev"`` or ``"test"``."""
        if (task, split) not in self._splits:
            with self.jvm.guard():
                _assign(self._api, "taskStr", task)
                listed = getattr(self._api, f"getVariations{split.title()}")()
                self._splits[task, split] = range(listed[0], listed[0] + len(listed))
        return self._splits[task, split]

    def load(self, task: str, variation: int, simplifications: str) -> str:
        """Build the world that the stock ``load`` builds, and return its task description."""
        with self.jvm.guard():
            self._build_family(task, variation)
            house = self._build_house(variation)
            universe, agent = house._1(), house._2()
            goals = self._maker.doTaskSetup(task, variation, universe, agent)
            if goals._1().isEmpty():
                raise SimulatorError(f"ScienceWorld cannot load {task} {variation}: {goals._2()}")
            self._world = self._new_world(universe, agent, goals._1().get(), simplifications)
            _assign(self._api, "agent", self._some(agent))
            _assign(self._api, "agentInterface", self._some(self._world))
            self._last = (0, False)
            return self._world.getTaskDescription()

    def step(self, action: str) -> Outcome:
        """Play an action, without the listings and history that the stock ``step`` makes."""
        with self.jvm.guard():
            if action.strip().lower() in _HELP_COMMANDS:
                text = self._api.step(action)
            else:
                # One call for the three fields of a Scala tuple.
                text, score, completed = self._world.step(action).toString()[1:-1].rsplit(",", 2)
                self._last = (round(100 * float(score)), completed == "true")
            return Outcome(
                text or "Unknown action.",
                *self._last,
                self._world.getCurIterations(),
                self._world.freeActionLook(),
                self._world.freeActionInventory(),
            )

    def valid_actions(self) -> list[str]:
        """Return every action that the simulator would parse now."""
        with self.jvm.guard(), self._spare_generator():
            listed = self._api.getValidActionObjectCombinations()
            return self._strings(listed)

    def gold_path(self, task: str, variation: int, simplifications: str) -> list[str]:
        """Return the actions of the simulator's own solver. This uses up the loaded world."""
        self.load(task, variation, simplifications)
        with self.jvm.guard():
            history = self._package.goldagent.RunHistory(task, 0, variation, "", "", "")
            _assign(self._api, "currentHistory", history)
            actions = self._maker.createGoldActions(task, variation, self._api)._1()
            _assign(self._api, "goldActionsStr", actions)
            return self._strings(self._api.getGoldActionSequence())

    def _build_family(self, task: str, seed: int) -> None:
        """Build the task's family alone, as if those that it depends on had been built."""
        if task not in self._families:
            name = self._maker.getTask(task).get().getClass().getSimpleName()
            build = getattr(self._package.tasks.specifictasks, name).registerTasks
            self._families[task] = name, build
        name, build = self._families[task]
        place = list(_RANDOM_FAMILIES).index(name) if name in _RANDOM_FAMILIES else 0
        earlier = list(_RANDOM_FAMILIES.values())[:place]
        self._random.setSeed(seed)
        self._random.nextBytes(bytearray(4 * sum(draws for draws, _ in earlier)))  # 4 bytes a draw.
        _assign(self._serials, "count", sum(serials for _, serials in earlier))
        build(self._maker)

    @contextmanager
    def _spare_generator(self) -> Iterator[None]:
        """Keep a listing, which draws random numbers, from changing what happens next."""
        field = self.jvm.classes.Class.forName("scala.util.Random").getDeclaredField("self")
        field.setAccessible(True)
        generator = field.get(self._random)
        field.set(self._random, self.jvm.classes.java.util.Random(0))
        yield
        field.set(self._random, generator)

    def _strings(self, sequence: Any) -> list[str]:
        """Fetch a Java list in one call; iterating over it takes a call for each item."""
        return self.jvm.classes.String.join("\n", sequence).splitlines()


def _assign(scala_object: Any, name: str, value: Any) -> None:
    getattr(scala_object, f"{name}_$eq")(value)
