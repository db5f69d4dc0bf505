"""Plug your planner and executor into ScienceWorld, and score them under a protocol."""

import argparse

from hierwrap.runs.scienceworld.evaluation import run_protocol

ROOMS = ["hallway", "kitchen", "outside", "greenhouse", "workshop", "living room"]


def planner(prompt: str) -> str:
    """Stand in for a language model: any function from a prompt to a reply will do."""
    head, _, situation = prompt.partition("\nRoom: ")
    task = head.partition("\nTask: ")[2]
    named_rooms = [room for room in ROOMS if room in task]
    goal = named_rooms[0] if named_rooms else "hallway"
    return "look around" if situation.startswith(goal) else f"go to {goal}"


def executor(turns):
    """Return an action for each world, with who chose it. This one can only walk."""
    return [(walk(turn.memory.room, turn.subgoal), "rule") for turn in turns]


def walk(room, subgoal):
    """Return a step towards the subgoal's room. Any other subgoal is tried as an action."""
    if not subgoal.startswith("go to "):
        return subgoal
    goal = subgoal.removeprefix("go to ")
    door = next(name for name in [goal, *ROOMS] if name in room.doors)
    return f"go to {door}" if door in room.open_doors else f"open door to {door}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="play one episode")
    episodes = 1 if parser.parse_args().quick else 24
    result = run_protocol(executor, "glider", split="dev", episodes=episodes, planner=planner)
    print(f"{result.score:.1f} under {result.protocol}")
    for topic, row in result.details["topics"].items():
        print(f"  {topic}: {row['score']:.1f}")
