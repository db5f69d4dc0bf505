"""Lets a piece of work reach its checkpoint before Ctrl-C or SIGTERM ends the run."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def finishing_first() -> Iterator[None]:
    """Hold back a first signal until the block ends. A second one takes effect at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handlers, held = {number: signal.getsignal(number) for number in _SIGNALS}, []

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def hold(number: int, _: object) -> None:
        held.append(number)
        restore()
        print("\nStopping at the next checkpoint. Interrupt again to stop now.", file=sys.stderr)

    for number in _SIGNALS:
        signal.signal(number, hold)
    try:
        yield
    finally:
        restore()
    if held:
        signal.raise_signal(held[0])
