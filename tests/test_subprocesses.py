import threading
import time

import pytest

from steelyard.subprocesses import ConnectionClosedError, Subprocess, make_portable_error

SERVER_SOURCE = """
import os, time
print("output at import time")

def serve(connection):
    while (request := connection.receive()) != "sleep":
        print("output during a request", flush=True)
        connection.send((request, os.environ["PRICE"], os.getcwd()))
    time.sleep(60)
"""


@pytest.fixture
def server(tmp_path, monkeypatch):
    (tmp_path / "echo_server.py").write_text(SERVER_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    server = Subprocess("echo_server:serve", {"PRICE": "7"}, tmp_path)
    yield server
    server.close_pipes()
    server.wait_or_kill(time.monotonic())


def test_a_subprocess_replies_despite_printing_and_exits_when_its_pipe_closes(server, tmp_path):
    server.send([1, 2])
    assert server.receive() == ([1, 2], "7", str(tmp_path.resolve()))
    server.close_writer()
    with pytest.raises(ConnectionClosedError):
        server.receive()
    assert server.process.wait(60) == 0


def test_a_blocked_subprocess_is_killed_at_the_deadline(server):
    server.send("sleep")
    server.wait_or_kill(time.monotonic() + 0.1)
    assert server.process.returncode not in (None, 0)
    server.send("a message to a dead process is dropped")
    with pytest.raises(ConnectionClosedError):
        server.receive()


def test_an_unpicklable_error_becomes_a_runtime_error_with_the_original_traceback():
    assert type(make_portable_error(KeyError("price"))) is KeyError
    original = ValueError("no solver")
    original.lock = threading.Lock()
    error = make_portable_error(original)
    assert (type(error), str(error)) == (RuntimeError, "ValueError: no solver")
    assert error.__notes__ == ["In a worker process:\nValueError: no solver\n"]
