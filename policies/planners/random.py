"""The control that shows whether the choice of subgoal matters."""

from hierwrap.core.errors import InputError
from hierwrap.core.parts import Translator
from hierwrap.core.scene import Situation, Situations
from hierwrap.core.subgoals import Plan


class RandomPlanner:
    """Draws one of the available subgoals, from the world's seeded generator."""

    source = "random"

    def __init__(self, translator: Translator | None) -> None:
        if translator is None:
            raise InputError("The random planner needs describe= and options= to draw from.")
        self._translator = translator

    def plan(self, situations: Situations) -> list[Plan]:
        return [self._draw(situation) for situation in situations]

    def _draw(self, situation: Situation) -> Plan:
        choices = self._translator.choices(situation)
        if choices is None:
            raise InputError("The random planner needs options= to draw from.")
        if not choices:
            return None
        drawn = int(situation.rng.integers(len(choices)))
        return self._translator.read(choices[drawn], situation)
