"""Arrays on memory that is another's. A fault here would end the whole run."""

import gc

import numpy
import pytest

import transom

SENDER = """
    endpoint = transom.Endpoint()
    frame = transom.Segment(6_000_000)
    memoryview(frame)[-1] = 42
    endpoint.send(endpoint.connect({!r}, None), frame)"""

ARRAYS = {
    "frombuffer": lambda it: numpy.frombuffer(it, numpy.uint8),
    "ndarray": lambda it: numpy.ndarray(len(it), numpy.uint8, buffer=it),
    "memoryview": memoryview,
}


def test_a_view_is_the_senders_memory_and_holds_its_send(loop, thread):
    endpoint, itself = loop
    frame = transom.Segment(1 << 20)
    pixels = numpy.frombuffer(frame, numpy.uint8)
    sending = thread(endpoint.send, itself, pixels[4096:])
    with endpoint.recv(view=True) as message:
        seen = numpy.frombuffer(message, numpy.uint8)
        assert message.is_in_place and not seen.flags.writeable
    pixels[4096] = 9
    assert seen[0] == 9
    with pytest.raises(ValueError, match="released"):
        bytes(message)
    with pytest.raises(TimeoutError):
        sending.result(0.05)
    del seen
    sending.result()


def test_other_memory_is_copied(loop):
    endpoint, itself = loop
    endpoint.send(itself, b"short")
    message = endpoint.recv(view=True)
    assert (message.is_in_place, bytes(message)) == (False, b"short")


@pytest.mark.parametrize("make", ARRAYS)
def test_an_array_outlives_its_view_its_endpoint_and_its_sender(python, name, make):
    sender = python(SENDER.format(name))
    with transom.Endpoint(name) as endpoint, endpoint.recv(view=True) as message:
        assert message.is_in_place
        pixels = ARRAYS[make](message)
        sender.kill()
        sender.wait()
    del endpoint, message
    gc.collect()
    assert pixels[-1] == 42


@pytest.mark.parametrize("make", ARRAYS)
def test_an_array_outlives_its_segment(make):
    with transom.Segment(1 << 20) as segment:
        pixels = ARRAYS[make](segment)
    del segment
    pixels[-1] = 1
    assert sum(pixels[-2:]) == 1


def test_no_buffer_can_be_made_without_its_memory():
    class Mine(transom.Buffer):
        pass

    for kind in [transom.Buffer, transom.Message, Mine]:
        with pytest.raises(TypeError):
            kind()
        with pytest.raises(TypeError):
            object.__new__(kind)


def test_a_short_send_from_a_segment_waits_for_no_receive_on_a_full_link(loop):
    endpoint, itself = loop
    segment = transom.Segment(8)
    for _ in range(1000):
        endpoint.send(itself, segment, timeout=10)
    assert not endpoint.recv(view=True).is_in_place
