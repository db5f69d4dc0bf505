"""The calls into ScienceWorld 1.2.3, each doing no more than it must."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from hierwrap.envs.scienceworld.jvm import Jvm, SimulatorError

# The families of tasks in the order in which the simulator builds them, and whether building one
# draws random numbers. It builds all of them at every load, which is most of a load's cost.
_FAMILIES = {
    "ChangeOfState": True,
    "ElectricCircuit": False,
    "ElectricalConductivity": False,
    "ElectricalConductivity2": True,
    "FindLivingNonLiving": True,
    "GrowPlant": False,
    "ChemistryMix": False,
    "ChemistryMixPaint": True,
    "LifeSpan": False,
    "IdentifyLifeStages1": False,
    "IdentifyLifeStages2": True,
    "InclinedPlane1": False,
    "InclinedPlane2": False,
    "InclinedPlane3": False,
    "MendelianGenetics1": True,
    "MendelianGenetics2": True,
    "UseInstrumentThermometer": True,
    "UseInstrumentThermometer2": True,
    "UseInstrumentThermometer3": True,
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
            self._reset_serial_numbers = self.jvm.classes.util.UniqueIdentifier.reset
            self._build_house = self._package.environments.EnvironmentMaker.mkKitchenEnvironment
            self._new_world = self._package.runtime.AgentInterface
            families = self._package.tasks.specifictasks
            self._build = {f: getattr(families, f"Task{f}").registerTasks for f in _FAMILIES}
        self._world: Any = None
        self._last = (0, False)
        self._splits: dict[tuple[str, str], range] = {}
        self._families: dict[str, str] = {}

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
            self._reset_serial_numbers()
            self._random.setSeed(variation)
            for family in self._families_to_build(task):
                self._build[family](self._maker)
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

    def _families_to_build(self, task: str) -> list[str]:
        """Return the task's family, after those whose random draws come before its own."""
        if task not in self._families:
            name = self._maker.getTask(task).get().getClass().getSimpleName()
            self._families[task] = name.removeprefix("Task")
        family = self._families[task]
        earlier = list(_FAMILIES)[: list(_FAMILIES).index(family)]
        return [*(other for other in earlier if _FAMILIES[other] and _FAMILIES[family]), family]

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
