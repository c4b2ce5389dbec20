"""Ctrl-C and SIGTERM, deferred until the run is saved or a grace period has passed."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from steelyard.runs import watchdog

GRACE_SECONDS = 10.0

_previous_handlers: dict[int, Any] = {}
_watchdog_pipes: list[int] = []


@contextmanager
def defer_interrupts() -> Iterator[list[int]]:
    """Yield the signals received so far; SIGTERM, or else Ctrl-C, is delivered when the block ends.

    A second Ctrl-C raises KeyboardInterrupt at once, and a second SIGTERM raises SystemExit.
    A watchdog process sends that one after `GRACE_SECONDS`, and SIGKILL if it has no effect.
    """
    received_signals: list[int] = []
    sigterm_times: list[float] = []

    def handle_signal(signal_number: int, _frame: Any) -> None:
        if received_signals and signal_number == signal.SIGINT:
            raise KeyboardInterrupt
        received_signals.append(signal_number)
        if signal_number == signal.SIGTERM:
            sigterm_times.append(time.monotonic())
            if sigterm_times[-1] - sigterm_times[0] > watchdog.DUPLICATE_SECONDS:
                raise SystemExit(128 + signal_number)

    try:
        with ExitStack() as stack:
            # A run that is started from another run's callback leaves signals to the outer one.
            if threading.current_thread() is threading.main_thread() and not _previous_handlers:
                if os.name == "posix" and _can_handle(signal.SIGTERM):
                    with suppress(OSError):  # At the process limit, the handlers still work.
                        stack.enter_context(_run_watchdog())
                stack.callback(_restore_handlers)
                for signal_number in filter(_can_handle, (signal.SIGINT, signal.SIGTERM)):
                    _previous_handlers[signal_number] = signal.signal(signal_number, handle_signal)
            yield received_signals
    finally:
        if sigterm_times:
            signal.raise_signal(signal.SIGTERM)
    # The program's own handler returned, but an interrupted run has no result to return.
    if sigterm_times:
        raise SystemExit(128 + signal.SIGTERM)
    if received_signals:
        signal.raise_signal(signal.SIGINT)
        raise KeyboardInterrupt


@contextmanager
def extend_grace_period() -> Iterator[None]:
    """Prevent a single SIGTERM from ending the process during this block, which writes files."""
    _notify_watchdog(watchdog.WRITE_STARTED)
    try:
        yield
    finally:
        _notify_watchdog(watchdog.WRITE_ENDED)


def _notify_watchdog(message: int) -> None:
    for pipe in _watchdog_pipes:
        with suppress(OSError):
            os.write(pipe, bytes([message]))


@contextmanager
def _run_watchdog() -> Iterator[None]:
    with ExitStack() as stack:
        reader, writer = os.pipe()
        stack.callback(os.close, reader)
        stack.callback(os.close, writer)
        os.set_blocking(writer, False)
        previous_descriptor = signal.set_wakeup_fd(writer)
        stack.callback(signal.set_wakeup_fd, previous_descriptor)
        _watchdog_pipes.append(writer)
        stack.callback(_watchdog_pipes.clear)
        arguments = map(str, (os.getpid(), GRACE_SECONDS, previous_descriptor))
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", watchdog.__file__, *arguments],
            stdin=reader,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[previous_descriptor] if previous_descriptor >= 0 else [],
            start_new_session=True,
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        yield


def _can_handle(signal_number: int) -> bool:
    return signal.getsignal(signal_number) not in (signal.SIG_IGN, None)


def _restore_handlers() -> None:
    while _previous_handlers:
        signal.signal(*_previous_handlers.popitem())


def _block_sigterm_for_fork() -> None:
    """A child that is terminated as it starts must not report that to its parent's watchdog."""
    if _watchdog_pipes:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _unblock_sigterm() -> None:
    if _watchdog_pipes:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


def _reset_signals_in_child() -> None:
    """A process that the environment forks gets the program's own signal handling."""
    _restore_handlers()
    if _watchdog_pipes:
        signal.set_wakeup_fd(-1)
        _unblock_sigterm()
        _watchdog_pipes.clear()


if os.name == "posix":
    os.register_at_fork(
        before=_block_sigterm_for_fork,
        after_in_parent=_unblock_sigterm,
        after_in_child=_reset_signals_in_child,
    )
