"""What the tests share. $TRANSOM is the command."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

import transom


@pytest.fixture
def name(request):
    """A name that nobody else has."""
    return f"pytest-{os.getpid()}-{abs(hash(request.node.nodeid))}"


@pytest.fixture
def start():
    """Starts a process, which is killed when the test ends."""
    processes = []

    def start(*arguments):
        pipe = subprocess.PIPE
        processes.append(subprocess.Popen(arguments, stdin=pipe, stdout=pipe))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def command(start):
    return lambda *arguments: start(os.environ["TRANSOM"], *arguments)


@pytest.fixture
def python(start):
    """Runs a script that has imported `transom`."""
    return lambda script: start(
        sys.executable, "-uc", "import sys, transom\n" + textwrap.dedent(script)
    )


@pytest.fixture
def thread():
    """Starts a call in a thread, and gives its future."""
    with ThreadPoolExecutor(16) as pool:
        yield pool.submit


@pytest.fixture
def loop():
    """An endpoint, and itself as a peer."""
    with transom.Endpoint() as endpoint:
        yield endpoint, endpoint.loopback()
