"""Distributes a large batch over a thread pool, unless the caller is itself a worker thread or process."""

import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from hrgx.physics.jit import MAX_THREADS

_MIN_SECONDS_PER_THREAD = 2.5e-4  # waking a thread takes a large fraction of this
_SECONDS_PER_TASK = 0.03  # short enough to balance the load and to keep Ctrl-C responsive


@cache
def _get_pool(process_id: int) -> ThreadPoolExecutor:
    """Return one pool per `process_id`, because a forked process inherits no threads."""
    return ThreadPoolExecutor(MAX_THREADS - 1, thread_name_prefix="hrgx")


def run_in_threads(process_range: Callable[[int, int], None], point_count: int, estimated_seconds: float) -> None:
    """Call `process_range(start, stop)` on ranges that partition `point_count` points."""
    thread_count = min(MAX_THREADS, point_count, int(estimated_seconds / _MIN_SECONDS_PER_THREAD))
    if thread_count < 2 or threading.current_thread() != threading.main_thread() or multiprocessing.parent_process():
        process_range(0, point_count)
        return
    task_count = min(point_count, max(thread_count, int(estimated_seconds / _SECONDS_PER_TASK)))
    pending_tasks = list(range(task_count))

    def drain_queue() -> None:
        while True:
            try:
                task = pending_tasks.pop()
            except IndexError:
                return
            process_range(point_count * task // task_count, point_count * (task + 1) // task_count)

    futures = [_get_pool(os.getpid()).submit(drain_queue) for _ in range(thread_count - 1)]
    try:
        drain_queue()
    finally:
        pending_tasks.clear()
    for future in futures:
        if not future.cancel():
            future.result()
