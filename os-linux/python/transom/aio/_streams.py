"""Byte streams as asyncio's own readers and writers."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self, Unpack

from .._native import Socket
from .._streams import as_bytes
from .._types import Address, Settings
from ._waiting import Waiters, connected

CHUNK = 16 << 10
HIGH_WATER = 64 << 10
"""From so many unsent bytes on, `drain` waits."""
LAST_WAIT = 1.0
"""How long the end of the event loop waits for each piece of what is unsent."""

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None] | None]

# The loop keeps only weak references to its tasks.
_tasks: set[asyncio.Task[None]] = set()


class Transport(asyncio.Transport):
    """Moves bytes between a socket and a protocol, with a task for each direction."""

    def __init__(self, socket: Socket, waiters: Waiters, protocol: asyncio.Protocol) -> None:
        super().__init__({"credentials": socket.credentials()})
        self._socket, self._waiters, self._protocol = socket, waiters, protocol
        self._unsent = bytearray()
        self._paused = self._ending = self._closing = False
        self._may_read, self._has_work = asyncio.Event(), asyncio.Event()
        self._may_read.set()
        self._task = asyncio.create_task(self._run())
        _tasks.add(self._task)
        self._task.add_done_callback(self._finish)
        try:
            protocol.connection_made(self)
        except Exception as error:
            context = {"message": "a stream's handler has failed", "exception": error}
            asyncio.get_running_loop().call_exception_handler(context)
            self.abort()

    async def _run(self) -> None:
        async with asyncio.TaskGroup() as group:
            reading = group.create_task(self._read())
            await self._write()
            reading.cancel()

    def _finish(self, task: asyncio.Task[None]) -> None:
        _tasks.remove(task)
        self._closing = True
        # The kernel would deliver these for a socket, also after the loop has ended.
        with suppress(OSError):
            while self._unsent and task.cancelled():
                self._send(LAST_WAIT)
        self._socket.close()
        errors = None if task.cancelled() else task.exception()
        first = errors.exceptions[0] if isinstance(errors, ExceptionGroup) else None
        self._protocol.connection_lost(first)

    async def _read(self) -> None:
        read = partial(self._socket.read, CHUNK)
        while await self._may_read.wait() and (chunk := await self._waiters.call(read)):
            self._protocol.data_received(chunk)
        self._protocol.eof_received()

    def _send(self, timeout: float) -> None:
        written = self._socket.write(self._unsent[:HIGH_WATER], timeout)
        del self._unsent[:written]

    async def _write(self) -> None:
        while True:
            await self._has_work.wait()
            while self._unsent:
                await self._waiters.call(self._send)
            self._has_work.clear()
            if self._paused:
                self._paused = False
                self._protocol.resume_writing()
            if self._ending:
                self._socket.write_eof()
                await self._waiters.call(self._socket.flush)
            if self._closing:
                return

    def write(self, data: bytes | bytearray | memoryview[Any]) -> None:
        if self._closing:
            return
        if self._ending:
            raise RuntimeError("cannot write after write_eof")
        self._unsent += as_bytes(data)
        self._has_work.set()
        if len(self._unsent) >= HIGH_WATER and not self._paused:
            self._paused = True
            self._protocol.pause_writing()

    def get_write_buffer_size(self) -> int:
        return len(self._unsent)

    def can_write_eof(self) -> bool:
        return True

    def write_eof(self) -> None:
        self._ending = True
        self._has_work.set()

    def close(self) -> None:
        self._closing = True
        self.write_eof()

    def abort(self) -> None:
        self._closing = True
        self._unsent.clear()
        self._task.cancel()

    def is_closing(self) -> bool:
        return self._closing

    def is_reading(self) -> bool:
        return self._may_read.is_set()

    def pause_reading(self) -> None:
        self._may_read.clear()

    def resume_reading(self) -> None:
        self._may_read.set()


async def open_connection(
    address: Address, timeout: float | None = 10.0, **settings: Unpack[Settings]
) -> Streams:
    """As `asyncio.open_unix_connection`, but it waits for a listener."""
    socket = await connected(Socket.connect(address, timeout, settings))
    reader = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    transport = Transport(socket, Waiters(socket._watch()), protocol)
    return reader, asyncio.StreamWriter(transport, protocol, reader, asyncio.get_running_loop())


class StreamServer:
    """What `start_server` returns."""

    def __init__(self, listener: Socket, handler: Handler) -> None:
        self._listener = listener
        self._task = asyncio.create_task(self._accept(handler))
        _tasks.add(self._task)
        self._task.add_done_callback(_tasks.remove)

    async def _accept(self, handler: Handler) -> None:
        waiters = Waiters(self._listener._watch())
        while True:
            socket = await waiters.call(self._listener.accept)
            protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader(), handler)
            Transport(socket, waiters, protocol)

    async def serve_forever(self) -> None:
        """Waits until this task is cancelled or the server closed."""
        await self._task

    def close(self) -> None:
        """Frees the address. The streams stay open."""
        self._task.cancel()
        self._listener.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_error: object) -> None:
        self.close()


async def start_server(
    handler: Handler, address: Address, **settings: Unpack[Settings]
) -> StreamServer:
    """As `asyncio.start_unix_server`."""
    return StreamServer(Socket.listen(address, settings), handler)
