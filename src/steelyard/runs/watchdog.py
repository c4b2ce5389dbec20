"""A script that terminates its parent process when SIGTERM has not.

Neither a Python signal handler nor a thread runs while native code holds the GIL. The interpreter
still writes each signal's number to its wakeup descriptor, which is this process's stdin.
Only the standard library is imported, so that it starts in milliseconds.
"""

import os
import select
import signal
import sys
import time
from contextlib import suppress

WRITE_STARTED, WRITE_ENDED = 254, 255
"""Bytes that the parent sends around a checkpoint write. No signal has these numbers."""
WRITE_TIMEOUT_SECONDS = 600.0
DUPLICATE_SECONDS = 0.1
"""A SIGTERM this soon after the first is ignored: `timeout` signals a process and its group."""
KILL_DELAY_SECONDS = 1.0
"""The time from a second SIGTERM to SIGKILL."""


def watch_parent(parent_pid: int, grace_seconds: float, forward_descriptor: int) -> None:
    """Return when stdin closes or the parent has been killed.

    `grace_seconds` after the first SIGTERM, or after the end of a write, the parent gets a second
    one, which raises an exception if Python code can run. SIGKILL follows unless that leads to a
    write. Signal numbers are copied to `forward_descriptor`, unless it is negative.
    """
    first_signal_time: float | None = None
    deadline: float | None = None
    is_writing = is_forced = sent_sigterm = expects_own_sigterm = False
    while True:
        timeout = None if deadline is None else max(deadline - time.monotonic(), 0)
        if not select.select([0], [], [], timeout)[0]:
            if os.getppid() != parent_pid:
                return
            if sent_sigterm or is_forced or is_writing:
                os.kill(parent_pid, signal.SIGKILL)
                return
            os.kill(parent_pid, signal.SIGTERM)
            sent_sigterm = expects_own_sigterm = True
            deadline = time.monotonic() + grace_seconds / 2
            continue

        if not (message := os.read(0, 1)):
            return
        now = time.monotonic()
        if message[0] in (WRITE_STARTED, WRITE_ENDED):
            is_writing = message[0] == WRITE_STARTED
        else:
            if forward_descriptor >= 0:
                with suppress(OSError):
                    os.write(forward_descriptor, message)
            if message[0] != signal.SIGTERM:
                continue
            if first_signal_time is None:
                first_signal_time = now
            elif expects_own_sigterm:
                expects_own_sigterm = False
                continue
            elif now - first_signal_time > DUPLICATE_SECONDS and not is_forced:
                is_forced, deadline = True, now + KILL_DELAY_SECONDS
        if first_signal_time is not None and not is_forced:
            deadline = now + (WRITE_TIMEOUT_SECONDS if is_writing else grace_seconds)


if __name__ == "__main__":
    # A job scheduler signals every process of the job.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    watch_parent(int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))
