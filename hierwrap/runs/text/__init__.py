"""Multi² and its baselines on any text environment: datasets, training and evaluation."""
