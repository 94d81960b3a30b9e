"""An endpoint for tasks."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Unpack

from .. import _native
from .._native import Credentials, Event, Message, Peer
from .._types import Address, Settings
from ._waiting import Handle, connected

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class Endpoint(Handle[_native.Endpoint]):
    """`transom.Endpoint`, for the tasks of one event loop."""

    def __init__(
        self,
        address: Address | None = None,
        *,
        max_message: int = 1 << 30,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(_native.Endpoint(address, max_message=max_message, **settings))

    async def connect(self, address: Address, timeout: float | None = 10.0) -> Peer:
        """Waits until something listens at this address and has accepted."""
        return await connected(self._inner._start_connect(address, timeout))

    async def send(self, peer: Peer, data: ReadableBuffer, *, tag: int | None = None) -> None:
        """Sends any buffer. If it is cancelled, the message arrives whole or not at all."""
        if self._waiters.must_yield():
            await asyncio.sleep(0)
        if sending := self._inner._start_send(peer, data, tag):
            await self._waiters.finish(sending)

    async def recv(
        self,
        peer: Peer | None = None,
        *,
        tag: int | None = None,
        ignore: int = 0,
        view: bool = False,
    ) -> Message:
        """Waits for a message. If it is cancelled, none is lost."""
        return await self._waiters.call(
            lambda timeout: self._inner.recv(
                peer, tag=tag, ignore=ignore, view=view, timeout=timeout
            )
        )

    async def next_event(self) -> Event:
        """Waits for a peer to come or go."""
        return await self._waiters.call(self._inner.next_event)

    def loopback(self) -> Peer:
        """This endpoint as a peer of itself."""
        return self._inner.loopback()

    def peers(self) -> list[Peer]:
        """The peers whose sessions go on."""
        return self._inner.peers()

    def credentials(self, peer: Peer) -> Credentials | None:
        """Who a peer is, if it is a process on this host."""
        return self._inner.credentials(peer)

    def disconnect(self, peer: Peer) -> None:
        """Ends the link to a peer."""
        self._inner.disconnect(peer)
