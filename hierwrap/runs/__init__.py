"""Configs, run folders, training and evaluation."""
