"""Types that only signatures need."""

from os import PathLike
from typing import TypedDict

Address = str | PathLike[str]


class Settings(TypedDict, total=False):
    """The keywords of an endpoint, a listener and a stream."""

    spin: float
    linger: float
    eager_limit: int
    peer_copy: bool
    max_peers: int
    reserve: int
    reserve_per_peer: int
    allow_users: list[int]
