"""How a caller waits for a session, and the way of threads. That of asyncio is in _aio_session."""

from __future__ import annotations

import select
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Callable, Optional, TypeVar

from ._connection import Call, Connection

T = TypeVar("T")
Ready = Optional[Callable[[], object]]

_LONGEST_WAIT = 86400.0


class Link(ABC):
    """Whatever can still use the session holds this. Without it, the session is ended."""

    interruptions: type[BaseException]

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        weakref.finalize(self, connection.abandon)

    @abstractmethod
    async def until(self, call: Call, ready: Ready = None, timeout: float | None = None) -> None:
        """Send what waits, and return once the call has its reply, or is ready, or time is up."""

    @abstractmethod
    async def flush(self) -> None:
        """See to it that what waits is sent, even if nobody uses the session again."""

    @abstractmethod
    def refresh(self) -> None:
        """Take what has come, without waiting."""


def complete(steps: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that awaits only a ThreadLink, and so is never suspended."""
    try:
        steps.send(None)
    except StopIteration as stop:
        value: T = stop.value
        return value
    raise AssertionError("a blocking call was suspended")


class ThreadLink(Link):
    """The thread that has waited longest reads for all, so a lone call involves no other thread."""

    interruptions = BaseException

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._waiting: dict[int, SimpleQueue[None]] = {}  # by thread, with what wakes it

    async def until(self, call: Call, ready: Ready = None, timeout: float | None = None) -> None:
        self._block(call, ready, timeout)

    async def flush(self) -> None:
        self._block(self.connection.lifetime, lambda: not self.connection.outbox, None)

    def refresh(self) -> None:
        self._block(self.connection.lifetime, None, 0)

    def _block(self, call: Call, ready: Ready, timeout: float | None) -> None:
        thread = threading.get_ident()
        is_nested = thread in self._waiting  # in a signal handler
        try:
            self._wait(thread, call, ready, timeout)
            self._leave(thread, is_nested)
        except BaseException:  # unlike `finally`, this also covers an interruption of the leaving
            try:
                with self.connection.lock:
                    self.connection.take_lines()  # no poll would tell of those that are left
            finally:
                self._leave(thread, is_nested)
            raise

    def _wait(self, thread: int, call: Call, ready: Ready, timeout: float | None) -> None:
        connection = self.connection
        deadline = None if timeout is None else time.monotonic() + timeout
        left = _LONGEST_WAIT
        is_ready = False
        while True:
            with connection.lock:
                if is_ready:
                    connection.exchange()
                else:
                    connection.send()
                if call.reply is not None or (ready and ready()) or left == 0:
                    return
                wakeups = self._waiting.setdefault(thread, SimpleQueue())
                leads = next(iter(self._waiting)) == thread
                if not leads:
                    call.wakers.append(waker := lambda: wakeups.put(None))
                    if connection.outbox:
                        connection.ring()
            if deadline is not None:
                left = min(max(deadline - time.monotonic(), 0), _LONGEST_WAIT)
            if leads:
                is_ready = self._watch(left)
                continue
            is_ready = False
            try:
                with suppress(Empty):
                    wakeups.get(timeout=left)
            finally:
                with connection.lock:
                    call.wakers.remove(waker)

    def _watch(self, seconds: float) -> bool:
        """Gives whether the socket is ready."""
        connection = self.connection
        poll = select.poll()
        poll.register(connection.fd, select.POLLIN | (select.POLLOUT if connection.outbox else 0))
        poll.register(connection.bell_fd, select.POLLIN)
        events = poll.poll(seconds * 1000)
        if len(events) > 1 or (events and events[0][0] != connection.fd):
            connection.hush()
        return bool(events)

    def _leave(self, thread: int, is_nested: bool) -> None:
        with self.connection.lock:
            if is_nested:  # the interrupted call goes on, and its reply may have come
                self._waiting[thread].put(None)
            else:
                self._waiting.pop(thread, None)
            if self._waiting:
                if (leader := next(iter(self._waiting.values()))).empty():
                    leader.put(None)  # it may not know yet that it leads
                if is_nested or self.connection.outbox:
                    self.connection.ring()
