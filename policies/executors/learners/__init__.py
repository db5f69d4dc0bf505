"""How each executor that is a network trains: one ``ExecutorLearner`` for each algorithm."""
