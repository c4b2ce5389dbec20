"""Coroutines that suspend at any call depth, as threads of which only one runs at a time."""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any


class Coroutine[Request]:
    """Runs `function` until it calls `suspend` or ends, while the calling thread waits.

    So `function` needs no locks, even around process-wide state such as `np.random`.
    """

    def __init__(self, function: Callable[[], None]) -> None:
        self.request: Request | None = None
        """The argument of the pending `suspend`; None if the function is running or has ended."""
        self._replies: SimpleQueue[Any] = SimpleQueue()
        self._suspensions: SimpleQueue[BaseException | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run_function, args=[function], daemon=True)

    def start(self) -> None:
        self._thread.start()
        self._wait_until_suspended()

    def resume(self, reply: Any) -> None:
        """Make `suspend` return `reply`, or raise it if it is an exception."""
        self.request = None
        self._replies.put(reply)
        self._wait_until_suspended()

    def suspend(self, request: Request) -> Any:
        """Call this only from within the function."""
        self.request = request
        self._suspensions.put(None)
        reply = self._replies.get()
        if isinstance(reply, BaseException):
            raise reply
        return reply

    def _wait_until_suspended(self) -> None:
        if (error := self._suspensions.get()) is not None:
            raise error

    def _run_function(self, function: Callable[[], None]) -> None:
        try:
            function()
        except BaseException as error:
            self._suspensions.put(error)
        else:
            self._suspensions.put(None)
