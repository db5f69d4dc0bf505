"""``hierwrap.check``: plays an environment before it is trained on, and says what looks wrong.

- ``checker``: runs the steps below in order.
- ``evidence``: plays episodes, and keeps what they show.
- ``probes``: experiments that find certain mistakes.
- ``notes``: what the evidence suggests may be a mistake.
- ``estimate``: the time, planner calls and tokens of a full run.
- ``report``: the outcome, and its text.
"""
