import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hrgx.physics import thread_pool


def record_calls(point_count, estimated_seconds):
    calls = []
    thread_pool.run_in_threads(
        lambda start, stop: calls.append((start, stop, threading.get_ident())), point_count, estimated_seconds
    )
    return sorted(calls)


def test_only_large_batches_on_main_thread_are_split(monkeypatch):
    monkeypatch.setattr(thread_pool, "MAX_THREADS", 3)
    monkeypatch.setattr(threading, "main_thread", lambda thread=threading.current_thread(): thread)  # noqa: B008
    monkeypatch.setattr(multiprocessing, "parent_process", lambda: None)
    calls = record_calls(100, 1.0)
    assert len(calls) > 2
    assert [point for start, stop, _ in calls for point in range(start, stop)] == list(range(100))
    assert len(record_calls(100, 1e-4)) == 1
    with ThreadPoolExecutor(1) as pool:
        assert len(pool.submit(record_calls, 100, 1.0).result()) == 1


def test_exception_in_any_task_propagates():
    def process_range(start, stop):
        if start == 0:
            raise MemoryError

    with pytest.raises(MemoryError):
        thread_pool.run_in_threads(process_range, 100, 1.0)
