"""A line that each example must print in its short form. ``#`` stands for any finite number."""

import re

LINES = {
    "gem_game.py": "won: True",
    "minigrid_door_key.py": "reward +#",
    "mpe_spread.py": "+0.00",
    "own_ppo_loop.py": "at most 1: 1.0",
    "rllib_executor.py": "included: 1.",
    "trl_planner.py": "lora:runs/trl-planner: success #",
    "own_tianshou_policy.py": " included: #",
    "scienceworld_dqn.py": "mean task score of the last # training episodes: #",
    "scienceworld_ppo.py": "total_timesteps",
    "scienceworld_protocol.py": "# under glider (dev split, 1 of its episodes)",
    "train_a_planner.py": "planned last: ",
    "babyai_synonyms.py": "hashed phrases, sampled: #% (#) as trained, and #% (#) in synonyms",
    "chains.py": "Bakery-v0, flat: #% (#)",
    "check_estimates.py": "to compare: navigation",
    "crafter_chart.py": "Random: score #, runs: 1",
    "crafter_table.py": "the rule starts with: ",
    "finetune_speed.py": "| two | # | # | # |",
    "gold_games.py": "Potions-v0: #% solved by chance",
    "kills.py": "after # kills, the result is that of an unbroken job",
    "l2m2_tables.py": "direct-llm,qmix,lora:navigation-v1,1,",
    "multi2_table.py": "shipped",
    "pictures.py": ".png",
    "plan_speed.py": "shared: # a second, # times as many; 100% as generate's",
    "planner_memory.py": "# plans in # s, with loading: # GB",
    "public_benchmarks.py": "minigrid hf:google/flan-t5-small?temperature=1 none",
    "real_replies.py": "flan-t5-small {'",
    "run_cost.py": "# times the peer's speed",
    "same_results.py": "vdn: # s\n# values",
    "scaling.py": "# to # worlds: # times",
    "scienceworld_simulator.py": "steps, mean: # ms, stock # ms, # times as fast",
    "scienceworld_subgoals.py": "rule mean [#",
    "scripted_executor.py": ": # / #%",
    "shipped_controls.py": "#%, with 0 fallbacks",
    "soak.py": "success: #%",
    "start_up.py": ": # s",
    "terrain_planners.py": "Wins in percent",
    "terrain_speed.py": " #\n",
    "textcraft_rl_table.py": "multi2-online multi2 multi2-sft",
    "textcraft_table.py": "multi2-sft multi2-play single-sft single-sft single-sft 44 new goals",
    "time_to_success.py": "seed 0: ",
    "timing.py": "# times the peer's speed",
    "twc_table.py": "random-action: score # in # steps",
    "tuning_toys.py": "errands: #% in # s",
    "why_language.py": "hashed words, Sorting-v0: #% (#) in # CPU seconds, with 0.0% fallbacks",
    "wordings.py": "sentence: #% as trained, and #% (#) under other wordings",
    "wrapper_speed.py": "# worlds: # of bare",
    "zero_shot.py": "agrees with the rule in # of #",
}


def has_its_line(script, output):
    pattern = re.escape(LINES[script.name]).replace(r"\#", r"-?\d[\d,.]*")
    return re.search(pattern, output) is not None
