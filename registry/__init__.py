"""Environment ids, planner specs, executors, presets and shipped weights."""
