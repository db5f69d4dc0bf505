"""Plug your own planner and executor into ScienceWorld, and score them under a protocol."""

import argparse

from hierwrap.runs.scienceworld.evaluation import run_protocol

ROOMS = ["hallway", "kitchen", "outside", "greenhouse", "workshop", "living room"]


def planner(prompt: str) -> str:
    """Stand in for a language model: any function from a prompt to a reply will do."""
    task, _, situation = prompt.partition("\nRoom: ")
    wanted = [room for room in ROOMS if room in task.partition("\nTask: ")[2]] or ["hallway"]
    return "look around" if situation.startswith(wanted[0]) else f"go to {wanted[0]}"


def executor(turns):
    """Return an action for each world, with who chose it. This one can only walk."""
    return [(walk(turn.memory.room, turn.subgoal), "rule") for turn in turns]


def walk(room, subgoal):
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
