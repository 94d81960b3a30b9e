"""Topics and calls for tasks."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Self, Unpack

from .. import _native
from .._native import Buffer, Loan, Request, Sample
from .._types import PublisherSettings, ServiceSettings, SubscriberSettings
from ._waiting import Handle

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class Publisher(Handle[_native.Publisher]):
    """`transom.Publisher`, for the tasks of one event loop."""

    def __init__(self, topic: str, **settings: Unpack[PublisherSettings]) -> None:
        super().__init__(_native.Publisher(topic, **settings))

    async def publish(self, data: ReadableBuffer, *, header: ReadableBuffer | None = None) -> None:
        """Publishes a copy of any buffer, once the lossless subscribers have room."""
        await self._waiters.call(
            lambda timeout: self._inner.publish(data, header=header, timeout=timeout)
        )

    async def loan(self, size: int) -> Loan:
        """Borrows a sample of `size` bytes, to be written in place."""
        return await self._waiters.call(partial(self._inner.loan, size))

    def subscribers(self) -> int:
        """How many subscribers it has."""
        return self._inner.subscribers()


class Subscriber(Handle[_native.Subscriber]):
    """`transom.Subscriber`, for the tasks of one event loop."""

    def __init__(self, topic: str, **settings: Unpack[SubscriberSettings]) -> None:
        super().__init__(_native.Subscriber(topic, **settings))

    async def recv(self) -> Sample:
        """Waits for a sample. If it is cancelled, none is lost."""
        return await self._waiters.call(self._inner.recv)

    def publishers(self) -> int:
        """How many publishers it has."""
        return self._inner.publishers()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Sample:
        return await self.recv()


class Client(Handle[_native.Client]):
    """`transom.Client`, for the tasks of one event loop."""

    def __init__(self, service: str, **settings: Unpack[ServiceSettings]) -> None:
        super().__init__(_native.Client(service, **settings))

    async def call(self, request: ReadableBuffer) -> Buffer:
        """Waits for a server, and for its reply. If it is cancelled, that is dropped."""
        return await self._waiters.finish(self._inner._start_call(request))


class Server(Handle[_native.Server]):
    """`transom.Server`, for the tasks of one event loop."""

    def __init__(self, service: str, **settings: Unpack[ServiceSettings]) -> None:
        super().__init__(_native.Server(service, **settings))

    async def recv(self) -> Request:
        """Waits for a request. If it is cancelled, none is lost."""
        return await self._waiters.call(self._inner.recv)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Request:
        return await self.recv()
