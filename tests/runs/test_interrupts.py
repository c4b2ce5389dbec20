import multiprocessing
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from steelyard.runs.interrupts import defer_interrupts
from steelyard.storage.run_directory import RunDirectory, RunDirectoryLockedError
from tests.runs.small_runs import assert_same_run, resume_small_run, train_small_run


@pytest.fixture
def default_sigint_handler():
    """A background job starts with Ctrl-C ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def test_ctrl_c_saves_and_is_then_raised(tmp_path, uninterrupted_run, default_sigint_handler):
    with pytest.raises(KeyboardInterrupt):
        train_small_run(tmp_path, callback=lambda _: signal.raise_signal(signal.SIGINT))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert RunDirectory(tmp_path).load_policy_metadata().step == 252
    resume_small_run(tmp_path)
    assert_same_run(uninterrupted_run.out, tmp_path)


def test_second_sigint_is_not_deferred(default_sigint_handler):
    reached = []
    with pytest.raises(KeyboardInterrupt), defer_interrupts():
        for press in range(2):
            signal.raise_signal(signal.SIGINT)
            reached.append(press)
    assert reached == [0]


def test_sigterm_saves_and_a_second_process_is_refused(tmp_path, uninterrupted_run):
    script = """
import os, signal, sys
from tests.runs.small_runs import train_small_run

signal_reader, signal_writer = os.pipe()
os.set_blocking(signal_writer, False)
signal.set_wakeup_fd(signal_writer)

def wait_for_signal(progress):
    print("waiting", flush=True)
    os.read(signal_reader, 1)

train_small_run(sys.argv[1], callback=wait_for_signal)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path],
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
    ) as process:
        try:
            assert process.stdout.readline() == b"waiting\n"
            for second in (train_small_run, resume_small_run):
                with pytest.raises(RunDirectoryLockedError):
                    second(tmp_path)
            process.terminate()
            process.wait(timeout=120)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGTERM
    assert RunDirectory(tmp_path).load_policy_metadata().step == 252
    resume_small_run(tmp_path)
    assert_same_run(uninterrupted_run.out, tmp_path)


def test_training_works_outside_the_main_thread(tmp_path, uninterrupted_run):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(train_small_run, tmp_path).result()
    assert_same_run(uninterrupted_run.out, tmp_path)


SIGTERM_SCRIPT = """
import ctypes, sys, time

from steelyard.runs import interrupts

def hang_in_native_code():
    mutex = ctypes.create_string_buffer(128)
    for _ in range(2):
        ctypes.PyDLL(None).pthread_mutex_lock(mutex)  # Deadlocks while it holds the GIL.

def hang_in_python():
    try:
        time.sleep(600)
    finally:
        print("unwound", flush=True)

def write_slowly():
    with interrupts.extend_grace_period():
        time.sleep(1)
    print("written", flush=True)

interrupts.GRACE_SECONDS = float(sys.argv[2])
with interrupts.defer_interrupts():
    print("ready", flush=True)
    globals()[sys.argv[1]]()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Uses POSIX signals and glibc's mutexes.")
@pytest.mark.parametrize(
    ("function", "signal_count", "expected_signal", "expected_output"),
    [
        ("hang_in_python", 1, signal.SIGTERM, b"unwound\n"),
        ("hang_in_python", 2, signal.SIGTERM, b"unwound\n"),
        ("hang_in_native_code", 1, signal.SIGKILL, b""),
        ("hang_in_native_code", 2, signal.SIGKILL, b""),
        ("write_slowly", 1, signal.SIGTERM, b"written\n"),
    ],
)
def test_sigterm_ends_a_hang_but_not_a_write(
    function, signal_count, expected_signal, expected_output
):
    grace_seconds = "0.6" if signal_count == 1 else "600"
    command = [sys.executable, "-c", SIGTERM_SCRIPT, function, grace_seconds]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            for _ in range(signal_count):
                time.sleep(0.5)
                process.terminate()
            assert process.wait(timeout=30) == -expected_signal
            assert process.stdout.read() == expected_output
        finally:
            process.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="Forks.")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_sigterm_to_a_forked_child_ends_only_the_child():
    with defer_interrupts() as received:
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(30,))
        child.start()
        child.terminate()
        child.join()
    assert (child.exitcode, received) == (-signal.SIGTERM, [])
