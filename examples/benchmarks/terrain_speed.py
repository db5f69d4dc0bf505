"""World-steps a second on one core, beside VMAS's navigation."""

import argparse
import time

import torch

import hierwrap

CASES = {
    "HierTerrain-v0, no planner": ("HierTerrain-v0", {"planner": "none"}),
    "HierTerrain-v0, the rule": ("HierTerrain-v0", {"planner": "rule"}),
    "HierNavigation-v0 (VMAS), no planner": ("HierNavigation-v0", {"planner": "none"}),
    "HierNavigation-v0 (VMAS), the rule": ("HierNavigation-v0", {"planner": "rule"}),
}


def speed(env_id, arguments, worlds, steps):
    """Time whole steps of the batched wrapper, resets included, in the process's own CPU time."""
    env = hierwrap.batched_env(env_id, worlds, max_steps=steps, **arguments)
    obs, _ = env.reset(seed=0)
    seconds = 0.0
    for _ in range(steps):
        if arguments["planner"] == "none":
            actions = torch.randint(env.action_space.n, (worlds, len(env.agents)))
        else:
            actions = env.env.steer(obs["subgoal"])
        start = time.process_time()
        obs, *_ = env.step(actions)
        seconds += time.process_time() - start
    return worlds * steps / seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=100, help="also the horizon: all worlds reset")
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    args = parser.parse_args()
    worlds, steps = (4, 5) if args.quick else (args.worlds, args.steps)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for name, (env_id, arguments) in CASES.items():
        print(f"{name:38}{speed(env_id, arguments, worlds, steps):9,.0f}", flush=True)
