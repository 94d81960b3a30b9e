import asyncio
import functools
import random
import time

import pytest

import transom
from transom import aio


def on_asyncio(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), 100))

    return run


@on_asyncio
async def test_tasks_share_an_endpoint(command, name):
    command("echo", name)
    async with aio.Endpoint() as endpoint:
        peer = await endpoint.connect(name, 60)

        async def talk(tag):
            for size in [0, 10, 30000] * 10:
                data = random.randbytes(size)
                await endpoint.send(peer, data, tag=tag)
                assert bytes(await endpoint.recv(tag=tag)) == data

        await asyncio.gather(*map(talk, range(8)))


@on_asyncio
async def test_both_sides_run_on_one_loop_and_cancels_lose_nothing(name):
    async with aio.Endpoint(name, peer_copy=False) as server, aio.Endpoint() as client:
        peer, joined = await asyncio.gather(client.connect(name, 60), server.next_event())
        assert server.peers() == [joined.peer]
        messages = [random.randbytes(size) for size in [5 << 20, 3, 1 << 20]]

        async def send_all():
            for message in messages:
                await client.send(peer, message)

        sending, received, cancels = asyncio.create_task(send_all()), [], 0
        while len(received) < len(messages):
            try:
                async with asyncio.timeout(0):
                    received.append(bytes(await server.recv()))
            except TimeoutError:
                cancels += 1
        await sending
        assert received == messages and cancels > 0


@on_asyncio
async def test_a_cancelled_send_lets_go_of_its_buffer():
    async with aio.Endpoint() as endpoint:
        data = bytearray(1 << 20)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(endpoint.send(endpoint.loopback(), data), 0.01)
        data.clear()


@on_asyncio
async def test_a_released_view_wakes_its_sender():
    async with aio.Endpoint() as endpoint:
        sending = asyncio.create_task(endpoint.send(endpoint.loopback(), transom.Segment(1 << 20)))
        message = await endpoint.recv(view=True)
        await asyncio.sleep(0.02)
        assert message.is_in_place and not sending.done()
        del message
        await sending


@on_asyncio
async def test_an_idle_wait_sleeps_and_a_close_ends_it():
    async with aio.Endpoint() as endpoint:
        waiting = asyncio.create_task(endpoint.recv(endpoint.loopback()))
        before = time.thread_time()
        await asyncio.sleep(0.3)
        assert time.thread_time() - before < 0.05
    with pytest.raises(ValueError, match="closed"):
        await waiting


@pytest.mark.parametrize("scheme", ["", "unix:"])
@on_asyncio
async def test_streams_are_asyncios_own(tmp_path, scheme):
    async def echo(reader, writer):
        while chunk := await reader.read(10000):
            writer.write(chunk)
            await writer.drain()
        writer.close()

    async def talk():
        data = random.randbytes(1 << 20)
        reader, writer = await aio.open_connection(f"{scheme}{tmp_path}/echo", 60)
        writer.write(b"a line\n")
        assert await reader.readline() == b"a line\n"
        writer.write(data)
        writer.write_eof()
        assert await reader.read() == data
        writer.close()
        await writer.wait_closed()

    async with await aio.start_server(echo, tmp_path / "echo"):
        await asyncio.gather(talk(), talk(), talk())


@on_asyncio
async def test_a_dead_server_resets_its_stream(command, name):
    server = command("echo", name)
    reader, writer = await aio.open_connection(name, 60)
    assert writer.get_extra_info("credentials").pid == server.pid
    server.kill()
    with pytest.raises(ConnectionResetError):
        await reader.read()
    with pytest.raises(ConnectionResetError):
        await writer.wait_closed()


@on_asyncio
async def test_a_close_lingers_without_holding_up_the_loop(name):
    async with aio.Endpoint(name) as server:
        client = aio.Endpoint(linger=20)
        peer, _ = await asyncio.gather(client.connect(name, 60), server.next_event())
        message = random.randbytes(1 << 20)
        sending = asyncio.create_task(client.send(peer, bytearray(message)))
        await asyncio.sleep(0.01)
        closing = asyncio.create_task(client.close())
        with pytest.raises(ValueError, match="closed"):
            await sending
        assert bytes(await server.recv()) == message
        await closing


@on_asyncio
async def test_sends_that_never_wait_still_let_other_tasks_run():
    async with aio.Endpoint() as endpoint:
        itself, other = endpoint.loopback(), asyncio.create_task(asyncio.sleep(0))
        for _ in range(200):
            await endpoint.send(itself, b"")
            endpoint._inner.recv()
        assert other.done()


def test_what_is_drained_arrives_although_the_loop_ends(name, thread):
    async def main():
        _, writer = await aio.open_connection(name)
        for _ in range(5000):
            writer.write(b"line\n")
            await writer.drain()
        writer.close()

    with transom.Listener(name) as listener:
        received = thread(lambda: listener.accept().read())
        asyncio.run(main())
        assert received.result(60) == b"line\n" * 5000


@on_asyncio
async def test_a_handler_that_raises_ends_only_its_own_stream(name):
    errors = []
    asyncio.get_running_loop().set_exception_handler(lambda _, it: errors.append(it["exception"]))
    async with await aio.start_server(lambda _reader, _writer: 1 / 0, name):
        for _ in range(2):
            reader, writer = await aio.open_connection(name)
            assert await reader.read() == b""
            writer.close()
    assert [type(error) for error in errors] == [ZeroDivisionError] * 2
