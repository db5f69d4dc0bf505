"""Flat environments, each with its Translator, Channel and Reward."""
