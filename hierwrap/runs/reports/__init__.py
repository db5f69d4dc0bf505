"""Compares finished runs, for ``hierwrap report``.

``groups`` finds the runs and pools their seeds. ``table`` computes the results, with the estimates
of ``statistics``, and ``formats`` writes tables as text. ``curves`` draws learning curves, and
``choices`` describes what a planner chose. ``metrics`` tabulates an environment's own figures.
``page`` puts it all in one HTML file.
"""
