"""Compares runs: tables, curves and episodes, in one page."""
