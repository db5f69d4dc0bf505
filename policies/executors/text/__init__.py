"""Executors that are language models: acting in text, and learning by implicit Q-learning."""
