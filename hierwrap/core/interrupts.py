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

    It yields the list of signals held, by which a block can tell that it should hurry.
    """
    held: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in _SIGNALS if is_main}
    # A worker ignores Ctrl-C, and must not count its parent's SIGTERM as a second signal.
    handlers = {n: h for n, h in handlers.items() if h not in (signal.SIG_IGN, None)}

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
    if held:
        signal.raise_signal(held[0])
