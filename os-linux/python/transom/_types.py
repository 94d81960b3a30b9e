"""Types that only signatures need."""

from os import PathLike
from typing import TypedDict

Address = str | PathLike[str]


class Common(TypedDict, total=False):
    spin: float
    allow_users: list[int]
    allow_groups: list[int]


class Settings(Common, total=False):
    """The keywords of an endpoint, a listener and a stream."""

    linger: float
    eager_limit: int
    peer_copy: bool
    max_peers: int
    max_clients: int
    reserve: int
    reserve_per_peer: int
    label: str
    folder: Address


class TopicSettings(Common, total=False):
    payload_type: tuple[str, int]
    header_type: tuple[str, int]
    history: int


class PublisherSettings(TopicSettings, total=False):
    max_depth: int
    max_held: int
    max_backlog: int
    never_wait: bool


class SubscriberSettings(TopicSettings, total=False):
    depth: int
    lossless: bool
    any_type: bool


class ServiceSettings(Common, total=False):
    request_type: tuple[str, int]
    reply_type: tuple[str, int]
    max_backlog: int
