"""Score the shipped ScienceWorld planner over a script, to see what the trained executor adds."""

import argparse
from pathlib import Path

from hierwrap.envs.scienceworld.demonstrations import HOUSE
from hierwrap.envs.scienceworld.parsing import CIRCUIT, read_subgoal
from hierwrap.envs.scienceworld.planning import first_door
from hierwrap.runs.scienceworld.evaluation import run_protocol

WORDINGS = {"take": "pick up {0}", "put": "move {0} to {1}", "measure": "use thermometer on {0}"}


def script(memory, subgoal):
    """Return an action: walk by the floor plan, wire a circuit, or reword the subgoal."""
    wanted = read_subgoal(subgoal)
    if wanted is None:
        return f"{subgoal} [done]"
    if wanted.verb == "go to":
        door = first_door(HOUSE, memory.room.name, [wanted.thing])
        if door:
            return f"go to {door}" if door in memory.room.open_doors else f"open door to {door}"
    if wanted.target == CIRCUIT:
        remaining = circuit_actions(memory, wanted.thing)[len(memory.links) :]
        if remaining:
            return remaining[0]
    if wanted.verb in WORDINGS:
        return WORDINGS[wanted.verb].format(wanted.thing, wanted.target) + " [done]"
    return f"{subgoal} [done]"


def circuit_actions(memory, names):
    """Return the actions that join each of the named parts to the next by a wire."""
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
    rows = {**result.details["topics"], "Total": result.details["total"]}
    for name, row in rows.items():
        print(f"{name}: {row['score']:.1f} / {row['success_rate']:.0%}, {row['score_interval']}")
    print(result.planner)
