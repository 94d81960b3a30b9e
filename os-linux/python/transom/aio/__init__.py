"""Transom on asyncio. Only `connect` takes a timeout: elsewhere, use `asyncio.timeout`."""

from ._endpoint import Endpoint
from ._patterns import Client, Publisher, Server, Subscriber
from ._streams import StreamServer, open_connection, start_server

__all__ = [
    "Client",
    "Endpoint",
    "Publisher",
    "Server",
    "StreamServer",
    "Subscriber",
    "open_connection",
    "start_server",
]
