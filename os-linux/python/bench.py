"""Times the installed package beside Python's Unix sockets, between two pinned processes."""

import os
import socket
import statistics
import sys
import time

import numpy

import transom

NAME = f"python-bench-{os.getpid()}"
ROUNDS, TRIPS, FRAMES = 9, 5000, 300
MESSAGE = bytes(64)
SIZES = [4096, 6_000_000]


def serve(unix):
    """The other side of each round, in the same order."""
    endpoint, server = transom.Endpoint(NAME), transom.Server(NAME)
    publisher = transom.Publisher(NAME)
    unix.send(b"ready")
    endpoint.next_event()
    for _ in range(ROUNDS):
        for _ in range(TRIPS):
            unix.send(unix.recv(64))
        for _ in range(TRIPS):
            message = endpoint.recv()
            endpoint.send(message.peer, message)
        for _ in range(TRIPS):
            request = server.recv()
            request.reply(request)
        for size in SIZES:
            for _ in range(FRAMES):
                unix.recv(1)
                loan = publisher.loan(size)
                memoryview(loan)[-1] = 42
                loan.publish()
                unix.send(b"!")
    unix.recv(1)


def round_trip(trip):
    start = time.perf_counter()
    for _ in range(TRIPS):
        trip()
    return (time.perf_counter() - start) / TRIPS


def receipt(unix, subscriber):
    """Taking a frame that waits, making an array of it, reading a byte and letting it go."""
    times = []
    for _ in range(FRAMES):
        unix.send(b"?")
        unix.recv(1)
        start = time.perf_counter()
        last = numpy.frombuffer(subscriber.recv(), numpy.uint8)[-1]
        times.append(time.perf_counter() - start)
        assert last == 42
    return statistics.mean(times)


def main():
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        sys.exit("it needs two CPUs")
    unix, other = socket.socketpair()
    is_child = os.fork() == 0
    os.sched_setaffinity(0, [cpus[is_child]])
    if is_child:
        unix.close()
        return serve(other)
    other.close()
    unix.recv(5)
    endpoint = transom.Endpoint()
    client, subscriber = transom.Client(NAME), transom.Subscriber(NAME)
    peer = endpoint.connect(NAME)
    tests = {
        "64 B round trip, Unix socket": lambda: round_trip(
            lambda: (unix.send(MESSAGE), unix.recv(64))
        ),
        "64 B round trip, Endpoint": lambda: round_trip(
            lambda: (endpoint.send(peer, MESSAGE), endpoint.recv())
        ),
        "64 B round trip, Client.call": lambda: round_trip(lambda: client.call(MESSAGE)),
        "receiving 4 KiB as an array": lambda: receipt(unix, subscriber),
        "receiving 6 MB as an array": lambda: receipt(unix, subscriber),
    }
    rounds = [[test() for test in tests.values()] for _ in range(ROUNDS)]
    unix.close()
    os.wait()
    times = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for name, seconds in zip(tests, times, strict=True):
        print(f"{name:30} {seconds * 1e6:6.2f} us")
    speed, cost = times[0] / times[1], times[4] / times[3]
    print(f"Endpoint is {speed:.1f} times as fast as the socket (target: at least 3)")
    print(f"6 MB cost {cost:.2f} times what 4 KiB do (target: at most 2)")
    sys.exit(speed < 3 or cost > 2)


if __name__ == "__main__":
    main()
