"""The calls into ScienceWorld 1.2.3's Scala objects.

They give the same worlds and observations as the stock Python wrapper, and skip the work whose
results the environment does not use.

"Stock" means as the ``scienceworld`` package ships it. A *variation* is one numbered instance of a
task. A *family* is the Scala class that builds one or more related tasks. Scala's tuples give their
items as ``_1()`` and ``_2()``.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

from hierwrap.envs.scienceworld.jvm import Jvm, SimulatorError

# The stock simulator builds every family of tasks at each load, which is most of a load's cost.
# These families draw random numbers as they are built, in this order, so each depends on those
# before it. Each value holds the family's count of draws, and the count of serial numbers that its
# objects take.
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
_BYTES_PER_DRAW = 4
_HELP_COMMANDS = ("help", "objects", "task")

_Scala: TypeAlias = Any
"""A proxy of an object in the JVM, whose attributes are known only at run time."""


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
            self._random = _singleton(self.jvm.classes.scala.util, "Random")
            self._some = self.jvm.classes.scala.Some
            self._serials = _singleton(self.jvm.classes.util, "UniqueIdentifier")
            self._build_house = self._package.environments.EnvironmentMaker.mkKitchenEnvironment
            self._new_world = self._package.runtime.AgentInterface
        self._world: _Scala = None
        self._score = 0
        self._completed = False
        self._splits: dict[tuple[str, str], range] = {}
        # By task: the name of its family, and the function that builds the family.
        self._families: dict[str, tuple[str, _Scala]] = {}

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
            self._build_family(task, seed=variation)
            house = self._build_house(variation)
            universe = house._1()
            agent = house._2()
            # The result is a pair: the task, if it could be set up, and an error message.
            goals = self._maker.doTaskSetup(task, variation, universe, agent)
            if goals._1().isEmpty():
                raise SimulatorError(f"ScienceWorld cannot load {task} {variation}: {goals._2()}")
            self._world = self._new_world(universe, agent, goals._1().get(), simplifications)
            _assign(self._api, "agent", self._some(agent))
            _assign(self._api, "agentInterface", self._some(self._world))
            self._score = 0
            self._completed = False
            return self._world.getTaskDescription()

    def step(self, action: str) -> Outcome:
        """Play an action, without the listings and history that the stock ``step`` makes."""
        with self.jvm.guard():
            if action.strip().lower() in _HELP_COMMANDS:
                text = self._api.step(action)
            else:
                # Printing the Scala tuple takes one call, and fetching its fields would take three.
                # It prints as "(The door is now open.,0.25,false)".
                printed = self._world.step(action).toString()
                text, score, completed = printed[1:-1].rsplit(",", 2)
                self._score = round(100 * float(score))
                self._completed = completed == "true"
            return Outcome(
                observation=text or "Unknown action.",
                score=self._score,
                completed=self._completed,
                moves=self._world.getCurIterations(),
                look=self._world.freeActionLook(),
                inventory=self._world.freeActionInventory(),
            )

    def valid_actions(self) -> list[str]:
        """Return every action that the simulator would parse now."""
        with self.jvm.guard(), self._spare_generator():
            listed = self._api.getValidActionObjectCombinations()
            return self._strings(listed)

    def gold_path(self, task: str, variation: int, simplifications: str) -> list[str]:
        """Return the actions of the simulator's solver. This uses up the loaded world."""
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
        skipped_draws = sum(draws for draws, _ in earlier)
        skipped_serials = sum(serials for _, serials in earlier)
        self._random.setSeed(seed)
        self._random.nextBytes(bytearray(_BYTES_PER_DRAW * skipped_draws))
        _assign(self._serials, "count", skipped_serials)
        build(self._maker)

    @contextmanager
    def _spare_generator(self) -> Iterator[None]:
        """Swap Scala's random generator for a spare one, for as long as the block runs.

        Listing the valid actions draws random numbers, which would change what happens next.
        """
        field = self.jvm.classes.Class.forName("scala.util.Random").getDeclaredField("self")
        field.setAccessible(True)
        generator = field.get(self._random)
        field.set(self._random, self.jvm.classes.java.util.Random(0))
        yield
        field.set(self._random, generator)

    def _strings(self, sequence: _Scala) -> list[str]:
        """Fetch a Java list in one call; iterating over it takes a call for each item."""
        return self.jvm.classes.String.join("\n", sequence).splitlines()


def _singleton(package: _Scala, name: str) -> _Scala:
    """Return a Scala ``object``, whose Java name Python cannot spell."""
    return getattr(getattr(package, f"{name}$"), "MODULE$")


def _assign(scala_object: _Scala, name: str, value: object) -> None:
    """Set a Scala ``var``."""
    getattr(scala_object, f"{name}_$eq")(value)
