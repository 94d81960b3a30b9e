"""$FIRMWARE is the window of a board in QEMU, which echoes with os-bare/boards/firmware's demo."""

import os
import random

from test_aio import on_asyncio

import transom
from transom import aio


def test_firmware_echoes():
    with transom.Endpoint() as endpoint:
        peer = endpoint.connect(os.environ["FIRMWARE"], timeout=60)
        assert endpoint.credentials(peer) is None
        for tag in [None, 6, 7]:
            for size in [0, 5, 3000, 100_000]:
                data = random.randbytes(size)
                endpoint.send(peer, data, tag=tag)
                assert bytes(endpoint.recv(peer, tag=tag, view=tag == 7)) == data


@on_asyncio
async def test_its_doorbell_wakes_asyncio():
    async with aio.Endpoint() as endpoint:
        peer = await endpoint.connect(os.environ["FIRMWARE"], timeout=60)
        for size in [5, 100_000]:
            data = random.randbytes(size)
            await endpoint.send(peer, data)
            assert bytes(await endpoint.recv()) == data
