import asyncio
import gc
import struct

import numpy
import pytest
from test_aio import on_asyncio
from test_views import ARRAYS

import transom
from transom import aio

FRAME = 1 << 20


def test_the_command_publishes_and_subscribes(command, name):
    with transom.Subscriber(name, lossless=True) as subscriber:
        command("pub", name).communicate(b"one\ntwo\n")
        assert [bytes(subscriber.recv()) for _ in range(2)] == [b"one\n", b"two\n"]
    with transom.Publisher(name + "-out") as publisher:
        output = command("sub", name + "-out").stdout
        while not publisher.subscribers():
            pass
        publisher.publish(b"three\n")
        assert output.readline() == b"three\n"


@pytest.mark.parametrize("size", [0, 8, 200, FRAME])
def test_a_loan_is_written_in_place_and_has_a_header(name, size):
    stamp = ("Stamp", 8)
    publisher = transom.Publisher(name, header_type=stamp)
    subscriber = transom.Subscriber(name, header_type=stamp)
    loan = publisher.loan(size)
    pixels = numpy.frombuffer(loan, numpy.uint8)
    pixels[:] = 7
    with pytest.raises(BufferError, match="array"):
        loan.publish()
    with pytest.raises(BufferError, match="earlier loan"):
        publisher.publish(b"")
    del pixels
    with pytest.raises(ValueError, match="header has 1 bytes"):
        loan.publish(header=b"x")
    loan.publish(header=struct.pack("d", 1.5))
    with pytest.raises(ValueError, match="released"):
        loan.publish()
    sample = subscriber.recv()
    assert (bytes(sample), sample.header) == (b"\7" * size, struct.pack("d", 1.5))
    publisher.loan(size).release()
    publisher.publish(b"next")
    assert subscriber.recv().sequence == 1


def test_the_newest_are_kept_or_the_publisher_waits(name):
    publisher = transom.Publisher(name, history=1)
    with transom.Subscriber(name, depth=1) as newest:
        for number in range(5):
            publisher.publish(bytes([number]), timeout=0)
        sample = newest.recv()
        assert (bytes(sample), sample.dropped) == (b"\4", 4)
    with transom.Subscriber(name, depth=1, history=1, lossless=True) as lossless:
        with pytest.raises(TimeoutError):
            publisher.publish(b"\5", timeout=0.01)
        assert bytes(next(lossless)) == b"\4"
        publisher.publish(b"\5")


def test_types_must_match(name):
    with transom.Publisher(name, payload_type=("Pose", 16)) as publisher:
        with pytest.raises(TypeError, match=r"Twist.*Pose"):
            transom.Subscriber(name, payload_type=("Twist", 16))
        with pytest.raises(ValueError, match="the type has 16"):
            publisher.publish(b"short")
        recorder = transom.Subscriber(name, any_type=True)
        publisher.publish(numpy.array([1.0, 2.0]))
        assert numpy.frombuffer(recorder.recv()).tolist() == [1.0, 2.0]
    with pytest.raises(TypeError, match="lossless"):
        transom.Publisher(name, lossless=True)


def test_an_array_keeps_its_sample_held(name):
    with transom.Publisher(name) as publisher:
        with transom.Subscriber(name, depth=1) as subscriber:
            publisher.publish(b"\1" * FRAME)
            with subscriber.recv() as sample:
                pixels = numpy.frombuffer(sample, numpy.uint8)
        del sample, subscriber
        with transom.Subscriber(name, depth=1):
            for _ in range(50):
                publisher.publish(bytes(FRAME))
    assert pixels.all() and not pixels.flags.writeable


@pytest.mark.parametrize("size", [8, FRAME])
@pytest.mark.parametrize("make", ARRAYS)
def test_arrays_outlive_all_else(name, make, size):
    with transom.Publisher(name) as publisher, transom.Subscriber(name) as subscriber:
        publisher.publish(b"\1" * size)
        with subscriber.recv() as sample, publisher.loan(size) as loan:
            read, written = ARRAYS[make](sample), ARRAYS[make](loan)
    del publisher, subscriber, sample, loan
    gc.collect()
    written[-1] = 2
    assert (read[-1], written[-1]) == (1, 2)


def test_a_forked_child_releases_nothing_of_its_parents(python, name):
    child = python(f"""
        import os
        publisher, subscriber = transom.Publisher({name!r}), transom.Subscriber({name!r}, depth=1)
        publisher.publish(b"x" * 5000)
        sample = subscriber.recv()
        if os.fork() == 0:
            sys.exit(sample.release())
        os.wait()
        for _ in range(2000):
            publisher.publish(bytes(5000))
        print(set(bytes(sample)))""")
    assert child.stdout.read() == b"{120}\n"


SERVER = """
    held = []
    for request in transom.Server({!r}):
        match bytes(request):
            case b"hold":
                held.append(request)
                print()
            case b"drop":
                request.release()
            case text:
                while held:
                    held.pop().reply(b"late")
                request.reply(text.upper())"""


def test_each_call_ends_with_its_reply_or_a_reason(python, name, thread):
    with transom.Client(name) as client:
        with pytest.raises(ConnectionRefusedError, match=name):
            client.call(b"", 0.01)
        server = python(SERVER.format(name))
        assert bytes(client.call(b"a" * FRAME)) == b"A" * FRAME
        with pytest.raises(TimeoutError):
            client.call(b"hold", 0.01)
        assert bytes(client.call(b"b")) == b"B"
        with pytest.raises(ConnectionAbortedError):
            client.call(b"drop")

        held = thread(client.call, b"hold")
        assert server.stdout.read(2) == b"\n\n"
        server.kill()
        with pytest.raises(ConnectionResetError):
            held.result()
        server.wait()
        python(SERVER.format(name))
        texts = [f"c{number}".encode() for number in range(200)]
        calls = [thread(client.call, text) for text in texts]
        assert [bytes(call.result()) for call in calls] == [text.upper() for text in texts]


def test_a_request_is_answered_once_and_stays_held(name, thread):
    with transom.Server(name) as server, transom.Client(name) as client:
        first = thread(client.call, b"\1" * FRAME)
        with server.recv() as request:
            pixels = numpy.frombuffer(request, numpy.uint8)
            request.reply(pixels[:2])
            with pytest.raises(ValueError, match="answered"):
                request.reply(b"")
        assert bytes(first.result()) == b"\1\1"
        for _ in range(20):
            call = thread(client.call, bytes(FRAME))
            server.recv().reply(b"")
            call.result()
        assert pixels.all()


@on_asyncio
async def test_tasks_publish_without_loss(name):
    subscriber = aio.Subscriber(name, depth=1, lossless=True)
    async with subscriber, aio.Publisher(name) as publisher:
        publishing = asyncio.gather(*(publisher.publish(bytes([it])) for it in range(50)))
        received = set()
        async for sample in subscriber:
            received.add(bytes(sample))
            if len(received) == 50:
                break
        await publishing


@on_asyncio
async def test_tasks_make_more_calls_than_can_be_in_flight(name):
    async def serve():
        await asyncio.sleep(0.02)
        async with aio.Server(name) as server:
            while True:
                for request in reversed([await server.recv(), await server.recv()]):
                    request.reply(bytes(request) * 2)

    async with aio.Client(name) as client:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.call(b"never sent"), 0.01)
        serving = asyncio.create_task(serve())
        texts = [str(number).encode() for number in range(300)]
        replies = await asyncio.gather(*map(client.call, texts))
        assert list(map(bytes, replies)) == [text * 2 for text in texts]
        serving.cancel()
