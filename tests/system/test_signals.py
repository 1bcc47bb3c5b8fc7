"""A signal may come between any two steps, also inside the locks of `threading`."""

import itertools
import os
import signal
import sys
import weakref
from contextlib import suppress

import pytest
from separating import started, wait_for

from cmfsep.audio.shared_file import shielded
from cmfsep.system.signals import stoppable, uninterrupted
from cmfsep.system.threads import Threads

STOPS = [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
WORK = {"map": lambda: Threads(2).map(abs, [1, 2, 3]), "shielded": lambda: shielded(int)}


def stop_at(step, work, number):
    """Send the signal at one of the places where Python looks for one, if the work has so many."""
    steps, sent = itertools.count(), []

    def send(frame, event, _):
        if event in ("call", "c_return") and next(steps) == step:
            sent.append(number)
            signal.raise_signal(number)

    sys.setprofile(send)
    work()
    sys.setprofile(None)
    wait_for(lambda: not sent, seconds=20)  # for the exception


def count_stops(work, number, error):
    step = 0
    while True:
        with suppress(error), stoppable():
            stop_at(step, work, number)
            return step
        step += 1


@pytest.mark.parametrize("work", WORK)
def test_threads_can_be_stopped_at_any_step(work):
    """In a process of its own, as a fault here is a deadlock."""
    with started(
        sys.executable, __file__, work, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    ) as process:
        steps, errors = process.communicate(timeout=120)
    assert errors == "" and int(steps) > 50


@pytest.mark.parametrize(("number", "error"), STOPS)
def test_a_stop_waits_for_the_end_of_a_block(number, error):
    ended = False
    with pytest.raises(error), stoppable(), uninterrupted():
        with uninterrupted():
            signal.raise_signal(number)
        ended = True
    assert ended


def test_a_second_ctrl_c_does_not_wait():
    sent = 0
    with pytest.raises(KeyboardInterrupt), stoppable(), uninterrupted():
        while sent < 3:
            sent += 1
            signal.raise_signal(signal.SIGINT)
    assert sent == 2


@pytest.mark.parametrize(("number", "error"), STOPS)
def test_a_stop_in_a_finalizer_is_not_lost(number, error):
    with pytest.raises(error), stoppable():
        weakref.finalize(set(), signal.raise_signal, number)
        wait_for(lambda: False, seconds=20)


if __name__ == "__main__":
    print(min(count_stops(WORK[sys.argv[1]], *stop) for stop in STOPS))
