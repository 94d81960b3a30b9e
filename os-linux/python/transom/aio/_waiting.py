"""Waiting on asyncio: an attempt that never blocks, repeated whenever a descriptor says so."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Generic, Protocol, Self, TypeVar

from .._native import Pending, Watch

T = TypeVar("T")

RETRY = 0.002
"""How often a connect looks for its answer, of which no descriptor tells."""


class Waiters:
    """The tasks that wait on one object."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._futures: set[asyncio.Future[None]] = set()
        self._attempts = 0

    def must_yield(self) -> bool:
        """An object that is always ready must not starve other tasks, nor be deaf to a cancel."""
        self._attempts += 1
        return self._attempts % 64 == 0

    async def until(self, attempt: Callable[[], T | None]) -> T:
        """Repeats `attempt` until it gives something. A cancel never falls between the two."""
        if self.must_yield():
            await asyncio.sleep(0)
        if (result := attempt()) is not None:
            return result
        loop = asyncio.get_running_loop()
        while True:
            if not self._futures:
                self._watch.enter()
                for fd in self._watch.fds:
                    loop.add_reader(fd, self._wake, loop)
            future = loop.create_future()
            self._futures.add(future)
            try:
                if (result := attempt()) is not None:
                    return result
                await future
            finally:
                if future in self._futures:
                    self._futures.remove(future)
                    if not self._futures:
                        self._leave(loop)
            if (result := attempt()) is not None:
                return result

    async def call(self, call: Callable[[float], T]) -> T:
        """The same, for a blocking call that is given a timeout of 0."""

        def attempt() -> tuple[T] | None:
            try:
                return (call(0),)
            except TimeoutError:
                return None

        return (await self.until(attempt))[0]

    async def finish(self, pending: Pending[T]) -> T:
        """Waits for an operation, and aborts it if this task is cancelled."""
        try:
            return await self.until(pending.poll)
        finally:
            pending.abort()

    def _wake(self, loop: asyncio.AbstractEventLoop) -> None:
        futures, self._futures = self._futures, set()
        self._leave(loop)
        for future in futures:
            if not future.done():
                future.set_result(None)

    def _leave(self, loop: asyncio.AbstractEventLoop) -> None:
        for fd in self._watch.fds:
            loop.remove_reader(fd)
        self._watch.leave()


async def connected(pending: Pending[T]) -> T:
    """Waits for a connect."""
    try:
        while (result := pending.poll()) is None:
            await asyncio.sleep(RETRY)
        return result
    finally:
        pending.abort()


class Watchable(Protocol):
    def _watch(self) -> Watch: ...
    def close(self) -> None: ...


Inner = TypeVar("Inner", bound=Watchable)


class Handle(Generic[Inner]):
    """A blocking object, with the tasks that wait on it."""

    def __init__(self, inner: Inner) -> None:
        self._inner = inner
        self._waiters = Waiters(inner._watch())

    async def close(self) -> None:
        """Closes it, and ends with `ValueError` every wait of other tasks."""
        # The far side of a window or a carrier has to answer.
        await asyncio.to_thread(self._inner.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_error: object) -> None:
        await self.close()
