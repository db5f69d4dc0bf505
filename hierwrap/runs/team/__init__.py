"""Training and evaluating the executors of teams."""
