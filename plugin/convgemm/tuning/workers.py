"""Processes that run calls which may crash or hang, and are replaced when one does."""

import multiprocessing
import os
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, cast

# The statuses of a failed trial.
ERROR, CRASHED, HUNG, WRONG = "error", "crashed", "hung", "wrong"

# The server has started neither a driver nor the compiler's threads, which a fork would break.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([f"{__package__}.measure"])


class Failure(Exception):
    def __init__(self, status: str, detail: str) -> None:
        super().__init__(status, detail)
        self.status, self.detail = status, detail


def execute(function: Callable[..., object], arguments: tuple[Any, ...], seconds: float) -> object:
    """A call's result or its `Failure`. The kernel ends this process if the time runs out."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        return function(*arguments)
    except Failure as failure:
        return failure
    except Exception as error:
        cause = error.__cause__ or error
        return Failure(ERROR, " ".join(str(cause).split())[:400] or type(cause).__name__)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class Worker(ABC):
    """One thread at a time may call it, and any thread may close it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running = self._closed = False

    def call[T](self, function: Callable[..., T], *arguments: object, seconds: float = 0) -> T:
        """Raises `Failure`. With no `seconds`, the call may take any time."""
        with self._lock:
            if self._closed:
                raise CancelledError
            if fresh := not self._running:
                self._start()
            self._running = True
        start = time.monotonic()
        try:
            if fresh:  # The time that it takes to start is not the call's.
                self._execute(os.getpid, (), 0)
                start = time.monotonic()
            result = self._execute(function, arguments, seconds)
        except (EOFError, ConnectionError):
            hung = 0 < seconds <= time.monotonic() - start
            result = Failure(CRASHED, "its process died")
            result = Failure(HUNG, f"it took more than {seconds:g} s") if hung else result
        if not isinstance(result, Failure):
            return cast(T, result)
        if self._closed:  # The candidate is not to blame.
            raise CancelledError
        if result.status != WRONG:  # After an error, a driver may be of no more use.
            self._end()
        raise result

    def close(self) -> None:
        self._closed = True
        self._end()

    def _end(self) -> None:
        with self._lock:
            if self._running:
                self._kill()
            self._running = False

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _execute(self, *call: object) -> object:
        """Runs `execute` in the process. Raises `EOFError` or `ConnectionError` if it dies."""

    @abstractmethod
    def _kill(self) -> None: ...


class LocalWorker(Worker):
    def _start(self) -> None:
        self._pipe, theirs = _CONTEXT.Pipe()
        self._process = _CONTEXT.Process(target=_serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()

    def _execute(self, *call: object) -> object:
        self._pipe.send(call)
        return self._pipe.recv()

    def _kill(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # An interrupt must not look like a crash.
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(execute(*pipe.recv()))
