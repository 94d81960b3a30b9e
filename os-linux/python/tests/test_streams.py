import io
import random
import shutil

import pytest

import transom


@pytest.mark.parametrize("scheme", ["", "unix:"])
def test_one_thread_writes_while_another_reads(tmp_path, thread, scheme):
    data = random.randbytes(2 << 20)

    def echo():
        with listener.accept() as stream:
            shutil.copyfileobj(stream, stream)

    def write():
        assert stream.write(data) == len(data)
        stream.write_eof()

    with transom.Listener(tmp_path / "echo") as listener:
        echoing = thread(echo)
        with transom.Stream.connect(f"{scheme}{tmp_path}/echo", 60) as stream:
            writing = thread(write)
            assert stream.read() == data
            writing.result()
            with pytest.raises(BrokenPipeError):
                stream.write(b"more")
        echoing.result()


def test_a_death_is_a_reset_after_all_that_was_written(python, name):
    with transom.Listener(name) as listener:
        with pytest.raises(TimeoutError):
            listener.accept(0.01)
        child = python(f"""
            stream = transom.Stream.connect({name!r}, None)
            stream.write(b"one\\ntwo\\n")
            input()""")
        stream = listener.accept()
    lines = io.BufferedReader(stream)
    assert (stream.credentials.pid, lines.readline()) == (child.pid, b"one\n")
    child.kill()
    assert lines.readline() == b"two\n"
    with pytest.raises(ConnectionResetError):
        lines.readline()


def test_a_read_times_out_and_a_close_ends_it(command, name, thread):
    command("echo", name)
    stream = transom.Stream.connect(name, 60)
    stream.timeout = 0.01
    with pytest.raises(TimeoutError):
        stream.read(1)
    stream.timeout = None
    stream.write(b"x")
    assert stream.read(5) == b"x"
    reading = thread(stream.read, 1)
    stream.close()
    with pytest.raises(ValueError, match="closed"):
        reading.result()


def test_nobody_listens(name):
    with pytest.raises(ConnectionRefusedError, match=name):
        transom.Stream.connect(name, 0.02)
