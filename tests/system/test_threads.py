import threading

import pytest

from cmfsep.system.threads import Threads, stop_if_abandoned


def test_no_work_outlives_an_interrupted_map():
    running, ended = threading.Event(), []

    def work(item):
        if not item:
            running.wait()
            raise KeyboardInterrupt
        running.set()
        try:
            for _ in range(60_000):
                stop_if_abandoned()
                threading.Event().wait(0.001)
            ended.append("finished")
        finally:
            ended.append("left")

    threads = Threads(2)
    with pytest.raises(KeyboardInterrupt):
        threads.map(work, [0, 1])
    assert ended == ["left"]
    assert threads.map(lambda item: stop_if_abandoned() or item, [0, 1]) == [0, 1]


def test_pieces_that_run_at_once_share_the_threads():
    inner, both = Threads(4), threading.Barrier(2)

    def work(_):
        both.wait()
        share = inner.share
        both.wait()
        return share

    assert Threads(2).map(work, [0, 1]) == [2, 2] and inner.share == 4
