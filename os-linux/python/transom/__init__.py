"""Messages, byte streams, topics and calls over shared memory.

Every time is in seconds, and a timeout of None is for ever. `transom.aio` has the same for asyncio.
"""

from ._native import (
    Buffer,
    Client,
    Credentials,
    Endpoint,
    Event,
    Loan,
    Message,
    Peer,
    Publisher,
    Request,
    Sample,
    Segment,
    Server,
    Subscriber,
    __version__,
)
from ._streams import Listener, Stream

ANY_TAG = 2**64 - 1
"""As `ignore`, it makes a receive take any tagged message."""

__all__ = [
    "ANY_TAG",
    "Buffer",
    "Client",
    "Credentials",
    "Endpoint",
    "Event",
    "Listener",
    "Loan",
    "Message",
    "Peer",
    "Publisher",
    "Request",
    "Sample",
    "Segment",
    "Server",
    "Stream",
    "Subscriber",
    "__version__",
]
