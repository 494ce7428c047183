"""One thread count for BLAS, torch and the solvers' own parallel loops."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_limit: int | None = None


def count() -> int:
    """The thread count in force: the `limit`, or else every core that this process may use."""
    return _limit or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


@contextmanager
def limit(threads: int) -> Iterator[None]:
    """Compute on `threads` threads. It reaches the libraries that are imported by the time it is entered."""
    global _limit
    outer, _limit = _limit, threads
    try:
        with ExitStack() as stack:
            if torch := sys.modules.get("torch"):
                stack.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(threads)
            stack.enter_context(_blas(threads))
            yield
    finally:
        _limit = outer


def serial_blas() -> AbstractContextManager[object]:
    """Keep BLAS on one thread. Its idle threads spin, which starves `parallel_map`'s."""
    return _blas(1)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`function` of each item, in order, on `count()` threads. It must release the GIL to gain anything."""
    threads = count()
    return list(map(function, items) if threads == 1 else _pool(threads, os.getpid()).map(function, items))


def _blas(threads: int) -> AbstractContextManager[object]:
    limiter: AbstractContextManager[object] = _controller(len(sys.modules)).limit(limits=threads, user_api="blas")
    return limiter


@cache
def _controller(imported_modules: int) -> ThreadpoolController:
    # Finding the loaded libraries takes milliseconds, and only an import can add one.
    return ThreadpoolController()


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, since a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(threads)
