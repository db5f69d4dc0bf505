"""Datasets, protocols and evaluation on ScienceWorld."""
