import resource
import signal

import pytest

from hierwrap.core.files import write_text
from hierwrap.core.interrupts import defer_interrupts


def test_a_write_that_runs_out_of_room_keeps_the_old_file(tmp_path):
    path = tmp_path / "a.txt"
    write_text(path, "old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(OSError, match=r"Cannot write .*a\.txt: File too large.* is kept"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
            write_text(path, "new" * 1000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_first_signal_waits_and_a_second_does_not():
    reached = []
    with pytest.raises(KeyboardInterrupt), defer_interrupts() as held:
        signal.raise_signal(signal.SIGINT)
        reached += held
        signal.raise_signal(signal.SIGINT)
        reached.append("too far")
    assert reached == [signal.SIGINT]


def test_an_ignored_signal_is_not_counted():
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        with defer_interrupts() as held:
            signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not held
