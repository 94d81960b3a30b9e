"""Byte streams as files."""

from __future__ import annotations

import contextlib
import io
from typing import TYPE_CHECKING, Self, Unpack

from ._native import Credentials, Socket
from ._types import Address, Settings

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer


class Stream(io.RawIOBase):
    """Bytes in both directions, as an unbuffered file. One thread may read while another writes.

    `io.BufferedReader(stream)` reads lines and exact lengths.
    """

    timeout: float | None = None
    """How long a read or write may get nowhere before it raises `TimeoutError`."""

    _socket: Socket

    @classmethod
    def connect(
        cls, address: Address, timeout: float | None = 10.0, **settings: Unpack[Settings]
    ) -> Self:
        """Waits until a listener has this address and has answered."""
        return cls(Socket.connect(address, timeout, settings).block())

    def __init__(self, socket: Socket) -> None:
        if not isinstance(socket, Socket):
            raise TypeError("a stream comes from Stream.connect or Listener.accept")
        self._socket = socket

    @property
    def credentials(self) -> Credentials | None:
        """Who the peer is, if it is a process on this host."""
        return self._socket.credentials()

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer, /) -> int:
        """Waits for at least one byte, and returns 0 at the end of the stream."""
        room = memoryview(buffer).cast("B")
        if room.readonly:
            raise TypeError("the buffer is read-only")
        chunk = self._socket.read(len(room), self.timeout)
        room[: len(chunk)] = chunk
        return len(chunk)

    def write(self, data: ReadableBuffer, /) -> int:
        """Writes all of `data`."""
        rest = as_bytes(data)
        length = len(rest)
        while rest := rest[self._socket.write(rest, self.timeout) :]:
            pass
        return length

    def flush(self) -> None:
        """Over UDP or a serial line, waits until the far side has all that was written."""
        self._socket.flush(self.timeout)

    def write_eof(self) -> None:
        """Ends writing, so that the peer reads the end of the stream."""
        self._socket.write_eof()
        self.flush()

    def close(self) -> None:
        """Flushes, and disconnects the peer."""
        try:
            # A forked child has nothing to flush.
            with contextlib.suppress(RuntimeError):
                super().close()
        finally:
            self._socket.close()

    def __del__(self) -> None:
        """The socket closes itself, without a flush that might wait for ever."""


class Listener:
    """Accepts streams. Clients are answered while a call waits on it or on one of its streams."""

    def __init__(self, address: Address, **settings: Unpack[Settings]) -> None:
        self._socket = Socket.listen(address, settings)

    def accept(self, timeout: float | None = None) -> Stream:
        """Waits for a client."""
        return Stream(self._socket.accept(timeout))

    def close(self) -> None:
        """Frees the address. The streams stay open."""
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()


def as_bytes(data: ReadableBuffer) -> memoryview:
    view = memoryview(data)
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
