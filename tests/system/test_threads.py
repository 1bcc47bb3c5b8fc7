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
