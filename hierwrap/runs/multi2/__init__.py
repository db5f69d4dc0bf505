"""Training and evaluating Multi², its ablations and its baselines on ScienceWorld."""
