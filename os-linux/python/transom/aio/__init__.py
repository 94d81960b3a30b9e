"""Transom on asyncio. Calls take no timeout: use `asyncio.timeout`."""

from ._endpoint import Endpoint
from ._streams import StreamServer, open_connection, start_server

__all__ = ["Endpoint", "StreamServer", "open_connection", "start_server"]
