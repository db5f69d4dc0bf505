"""Runs whose executor is a network: their stages, evaluation and stored weights."""
