import array
import ctypes
import errno
import os
import random
import signal
import threading

import numpy
import pytest

import transom

SIZES = [0, 1, 100, 5000, 16384, 16385, 65536, 65537, 3 << 20]


@pytest.mark.parametrize("scheme", ["", "unix:"])
def test_every_size_comes_back_from_the_command(command, tmp_path, scheme):
    command("echo", tmp_path / "echo")
    with transom.Endpoint() as endpoint:
        peer = endpoint.connect(f"{scheme}{tmp_path}/echo", timeout=60)
        for size in SIZES:
            data = random.randbytes(size)
            endpoint.send(peer, data)
            message = endpoint.recv()
            assert (bytes(message), len(message)) == (data, size)
            assert (message.peer, message.tag, bool(message)) == (peer, None, True)


@pytest.mark.parametrize(
    "data",
    [
        bytearray(b"abc"),
        memoryview(b"abcdef")[::2],
        array.array("d", [1.5, 2.5]),
        (ctypes.c_uint16 * 3)(1, 2, 3),
        ctypes.c_uint32(7),
        numpy.arange(12).reshape(3, 4).T,
        numpy.float32(1),
        numpy.zeros((0, 3)),
    ],
    ids=lambda data: type(data).__name__,
)
def test_any_buffer_is_sent_as_its_bytes(loop, data):
    endpoint, itself = loop
    endpoint.send(itself, data)
    assert bytes(endpoint.recv()) == memoryview(data).tobytes()


def test_tags_pick_messages(loop):
    endpoint, itself = loop
    for tag in [0x1207, None, 0, 2**64 - 1]:
        endpoint.send(itself, str(tag).encode(), tag=tag)
    assert bytes(endpoint.recv(tag=0)) == b"0"
    assert endpoint.recv(itself, tag=0x1200, ignore=0xFF).tag == 0x1207
    assert endpoint.recv(ignore=transom.ANY_TAG).tag == 2**64 - 1
    assert bytes(endpoint.recv()) == b"None"


def test_mistakes_are_built_in_exceptions(loop, name):
    endpoint, itself = loop
    with pytest.raises(TimeoutError):
        endpoint.recv(timeout=0.01)
    with pytest.raises(TimeoutError):
        endpoint.send(itself, bytes(1 << 20), timeout=0.01)
    with pytest.raises(ConnectionRefusedError, match=name):
        endpoint.connect(name, timeout=0.01)
    with pytest.raises(TypeError):
        endpoint.send(itself, "text")
    with pytest.raises(OverflowError):
        endpoint.send(itself, b"", tag=-1)
    with pytest.raises(TypeError, match="spinn"):
        transom.Endpoint(spinn=1)
    with pytest.raises(ValueError, match="max_peers"):
        transom.Endpoint(max_peers=0)
    with pytest.raises(ValueError, match="cannot contain"):
        endpoint.connect("tcp://x")
    with pytest.raises(FileNotFoundError):
        transom.Endpoint("/no/such/folder")
    for timeout in [-1, float("nan")]:
        with pytest.raises(ValueError, match="timeout"):
            endpoint.recv(timeout=timeout)
    with transom.Endpoint(name) as other:
        with pytest.raises(OSError, match="taken") as taken:
            transom.Endpoint(name)
        assert taken.value.errno == errno.EADDRINUSE
        with pytest.raises(ValueError, match="another endpoint"):
            other.send(itself, b"")
        with pytest.raises(TimeoutError, match="did not accept"):
            endpoint.connect(name, timeout=0.01)
    with pytest.raises(ValueError, match="closed"):
        other.recv()


def test_a_refusal_says_why(command, name, thread):
    with transom.Endpoint(name, max_peers=1) as server, transom.Endpoint() as client:
        server.loopback()
        thread(server.recv)
        with pytest.raises(ConnectionRefusedError, match="limit of 1 peers"):
            client.connect(name, timeout=60)


def test_a_message_over_the_limit_is_dropped_alone():
    with transom.Endpoint(max_message=4) as endpoint:
        itself = endpoint.loopback()
        endpoint.send(itself, b"too long")
        endpoint.send(itself, b"fits")
        with pytest.raises(OSError, match=r"8 bytes .* max_message is 4"):
            endpoint.recv()
        assert bytes(endpoint.recv()) == b"fits"


@pytest.mark.parametrize(
    ("ending", "kind", "error"),
    [
        ("endpoint.close()", "closed", BrokenPipeError),
        ("import os; os._exit(0)", "died", ConnectionResetError),
    ],
)
def test_a_peers_end_follows_its_messages(python, name, ending, kind, error):
    with transom.Endpoint(name) as endpoint:
        child = python(f"""
            endpoint = transom.Endpoint()
            endpoint.send(endpoint.connect({name!r}, None), b"last")
            {ending}""")
        joined, left = endpoint.next_event(), endpoint.next_event()
        assert (joined.kind, left.kind, left.peer) == ("joined", kind, joined.peer)
        assert endpoint.credentials(left.peer).pid == child.pid
        assert endpoint.peers() == []
        assert bytes(endpoint.recv(left.peer)) == b"last"
        with pytest.raises(error):
            endpoint.recv(left.peer)
        with pytest.raises(error):
            endpoint.send(left.peer, b"")


def test_a_stalled_sender_loses_nothing_and_holds_up_nobody(python, name):
    with transom.Endpoint(name, peer_copy=False) as endpoint:
        child = python(f"""
            endpoint = transom.Endpoint()
            peer = endpoint.connect({name!r}, None)
            sending = endpoint._start_send(peer, bytes(range(256)) * 20000, None)
            endpoint.send(peer, b"after")
            endpoint.send(peer, b"", tag=1)
            input()
            endpoint.recv()""")
        stalled = endpoint.recv(tag=1).peer
        with pytest.raises(TimeoutError):
            endpoint.recv(timeout=0.05)
        endpoint.send(endpoint.loopback(), b"other")
        assert bytes(endpoint.recv()) == b"other"
        os.write(child.stdin.fileno(), b"\n")
        assert bytes(endpoint.recv(stalled)) == bytes(range(256)) * 20000
        assert bytes(endpoint.recv()) == b"after"


def test_threads_share_an_endpoint(command, name, thread):
    command("echo", name)
    with transom.Endpoint(spin=0) as endpoint:
        peer = endpoint.connect(name, timeout=60)

        def talk(tag):
            for size in [10, 30000] * 20:
                data = random.randbytes(size)
                endpoint.send(peer, data, tag=tag)
                assert bytes(endpoint.recv(tag=tag)) == data

        for future in [thread(talk, tag) for tag in range(4)]:
            future.result()


def test_closing_ends_the_waits_of_other_threads(thread):
    endpoint = transom.Endpoint(linger=0)
    data = bytearray(1 << 20)
    waits = [thread(endpoint.recv), thread(endpoint.send, endpoint.loopback(), data, tag=1)]
    with pytest.raises(BufferError):
        while True:
            data.append(0)
            data.pop()
    with pytest.raises(TimeoutError):
        endpoint.close()
    for wait in waits:
        with pytest.raises(ValueError, match="closed"):
            wait.result()
    data.clear()


WAITS = {
    "recv": lambda name: transom.Endpoint().recv(),
    "spinning": lambda name: transom.Endpoint(spin=float("inf")).recv(),
    "send": lambda name: (it := transom.Endpoint()).send(it.loopback(), bytes(1 << 20)),
    "connect": lambda name: transom.Endpoint().connect(name, None),
    "accept": lambda name: transom.Listener(name).accept(),
    "sample": lambda name: transom.Subscriber(name).recv(),
    "request": lambda name: transom.Server(name).recv(),
    "call": lambda name: transom.Client(name).call(b""),
    "stream": lambda name: transom.Stream.connect(name, None),
}


@pytest.mark.parametrize("wait", WAITS)
def test_a_wait_lets_other_threads_run_and_answers_ctrl_c(name, wait):
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
        WAITS[wait](name)
    signal.signal(signal.SIGINT, former)


def test_a_signal_handler_may_use_the_endpoint_that_waits(loop):
    endpoint, itself = loop
    former = signal.signal(signal.SIGALRM, lambda *_: endpoint.send(itself, b"alarm"))
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    assert bytes(endpoint.recv()) == b"alarm"
    signal.signal(signal.SIGALRM, former)


def test_a_forked_child_leaves_the_parents_endpoint_alone(python):
    child = python("""
        import os
        with transom.Endpoint() as endpoint:
            itself = endpoint.loopback()
            endpoint.send(itself, b"kept")
            if os.fork() == 0:
                try:
                    endpoint.recv()
                except RuntimeError as error:
                    sys.exit(print(error))
            print(os.wait()[1], bytes(endpoint.recv(itself)))""")
    assert child.stdout.read() == b"the endpoint belongs to the parent process\n0 b'kept'\n"


@pytest.mark.parametrize("kind", ["Endpoint", "Listener"])
def test_a_forked_child_that_closes_lets_go_of_the_name(python, name, kind):
    child = python(f"""
        import os
        bound, (there, back) = transom.{kind}({name!r}), (os.pipe(), os.pipe())
        if os.fork() == 0:
            bound.close()
            os.write(there[1], b"x")
            os.close(back[1])
            os._exit(len(os.read(back[0], 1)))
        os.read(there[0], 1)
        bound.close()
        transom.{kind}({name!r})
        print("bound again")""")
    assert child.stdout.read() == b"bound again\n"


def test_the_interpreter_exits_while_a_thread_waits(python):
    child = python("""
        import threading, time
        threading.Thread(target=transom.Endpoint().recv, daemon=True).start()
        time.sleep(0.05)""")
    assert child.wait() == 0
