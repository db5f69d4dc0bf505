"""Score the shipped ScienceWorld planner over a script, to see what its executor adds."""

import argparse
from pathlib import Path

from hierwrap.envs.scienceworld.action_parser import CIRCUIT, read_subgoal
from hierwrap.envs.scienceworld.demonstrations import HOUSE
from hierwrap.envs.scienceworld.rule import first_door
from hierwrap.runs.scienceworld.evaluation import run_protocol

WORDING = {"take": "pick up {0}", "put": "move {0} to {1}", "measure": "use thermometer on {0}"}


def script(memory, subgoal):
    """Walk by the floor plan, wire a ring, and reword anything else."""
    deed, room = read_subgoal(subgoal), memory.room
    if deed and deed.verb == "go to" and (door := first_door(HOUSE, room.name, [deed.thing])):
        return f"go to {door}" if door in room.open_doors else f"open door to {door}"
    if deed and deed.target == CIRCUIT and (left := ring(memory, deed.thing)[len(memory.links) :]):
        return left[0]
    wording = WORDING.get(deed.verb) if deed else None
    return (wording.format(deed.thing, deed.target) if wording else subgoal) + " [done]"


def ring(memory, names):
    """Return the actions that join each part to the next by a wire."""
    source, *loads = names.split(", ")
    wires = sorted({thing.name for thing in memory.in_reach if thing.name.endswith(" wire")})
    ends = [f"{source} anode"]
    for load in loads:
        is_polar = load.endswith(("bulb", "motor", "buzzer"))
        poles = ("cathode", "anode") if is_polar else ("terminal 1", "terminal 2")
        ends += [f"{load} {pole}" for pole in poles]
    ends.append(f"{source} cathode")
    terminals = [f"{wire} terminal {number}" for wire in wires for number in (1, 2)]
    return [f"connect {end} to {wire}" for end, wire in zip(ends, terminals, strict=False)]


def executor(turns):
    return [(script(turn.memory, turn.subgoal), "rule") for turn in turns]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="keeps the episodes, and resumes")
    parser.add_argument("--quick", action="store_true", help="one dev episode, under the rule")
    args = parser.parse_args()
    quick = {"split": "dev", "episodes": 1, "planner": "rule"} if args.quick else {}
    result = run_protocol(executor, out=args.out, **quick)
    for name, row in {**result.details["topics"], "Total": result.details["total"]}.items():
        print(f"{name}: {row['score']:.1f} / {row['success_rate']:.0%}, {row['score_interval']}")
    print(result.planner)
