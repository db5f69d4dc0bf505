"""Planners, executors and the language models behind them."""
