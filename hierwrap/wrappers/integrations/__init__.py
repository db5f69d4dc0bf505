"""Adapters from a batch of worlds to the environment types of other RL libraries."""
