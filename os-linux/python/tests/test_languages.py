"""$PUBLISHER and $SUBSCRIBER are built from languages/publisher.cpp and languages/subscriber.rs.

Each prints a line for each frame: its address there, and the sum of its bytes.
"""

import os
from pathlib import Path

import numpy

import transom

FRAMES, SIZE = 8, 1920 * 1080 * 3


def place(pid, address):
    """The file and the offset that an address of a process maps."""
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        extent, rights, offset, device, inode = line.split()[:5]
        start, end = (int(it, 16) for it in extent.split("-"))
        if start <= address and address + SIZE <= end:
            assert rights.endswith("s"), "the frame is in private memory"
            return device, inode, int(offset, 16) + address - start
    raise AssertionError("the frame is not mapped")


def report(process):
    address, total = map(int, process.stdout.readline().split())
    return place(process.pid, address), total


def test_three_languages_share_frames_in_place(start, name):
    rust = start(os.environ["SUBSCRIBER"], name)
    assert rust.stdout.readline() == b"joined\n"
    subscriber = transom.Subscriber(name, header_type=("Frame", 8), lossless=True)
    cpp = start(os.environ["PUBLISHER"], name, str(FRAMES))
    for number in range(FRAMES):
        sample = subscriber.recv()
        pixels = numpy.frombuffer(sample, numpy.uint8)
        assert (len(pixels), int.from_bytes(sample.header, "little")) == (SIZE, number)
        assert pixels.min() == pixels.max() == number + 1
        here = place(os.getpid(), pixels.ctypes.data), int(pixels.sum())
        assert report(cpp) == report(rust) == here
    cpp.stdin.close()
    assert cpp.wait() == 0
