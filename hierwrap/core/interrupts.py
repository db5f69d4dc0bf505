"""Lets a piece of work reach its checkpoint before Ctrl-C or SIGTERM ends the run."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def defer_interrupts() -> Iterator[list[int]]:
    """Hold back a first signal until the block ends. A second one takes effect at once.

    Yields:
        The list of signals held back. A long block can watch it, and stop early.
    """
    held: list[int] = []
    handlers = {}
    if threading.current_thread() is threading.main_thread():  # no other may set handlers
        for number in _SIGNALS:
            handler = signal.getsignal(number)
            # An ignored signal stays ignored. A worker process ignores Ctrl-C, and waits for its
            # parent's SIGTERM. If it held the Ctrl-C, that SIGTERM would end it at once.
            # ``None`` stands for a handler set outside Python, which could not be put back.
            if handler not in (signal.SIG_IGN, None):
                handlers[number] = handler

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def hold(number: int, _: object) -> None:
        held.append(number)
        restore()
        print("\nStopping at the next checkpoint. Interrupt again to stop now.", file=sys.stderr)

    for number in handlers:
        signal.signal(number, hold)
    try:
        yield held
    finally:
        restore()
    if held:  # the original handler is back, and now gets the signal
        signal.raise_signal(held[0])
