"""Stops a training run as a user would."""

import signal


def interrupt_halfway(stage, done, total):
    """A progress callback that presses Ctrl-C once half of a stage of training is done."""
    if stage != "dev episodes" and done > total / 2:
        signal.raise_signal(signal.SIGINT)
