"""An asyncio session behind the blocking API, so that one test holds for both."""

import asyncio
import contextlib
import inspect
import threading
import time

import pinfold.aio
from trees import PATIENCE


class Blocking:
    """Makes each call in a loop that another thread runs, and waits for it."""

    def __init__(self, loop, target):
        self._loop, self._target = loop, target

    def _call(self, function, *arguments, **options):
        async def call():
            value = function(*arguments, **options)
            return await value if inspect.isawaitable(value) else value

        value = asyncio.run_coroutine_threadsafe(call(), self._loop).result(3 * PATIENCE)
        return self._wrap(value)

    def _wrap(self, value):
        kinds = (contextlib.AbstractAsyncContextManager, pinfold.aio.Command, pinfold.aio.Events,
                 asyncio.StreamReader, asyncio.StreamWriter)
        return Blocking(self._loop, value) if isinstance(value, kinds) else value

    def __getattr__(self, name):
        if callable(getattr(type(self._target), name, None)) or name == "attach":
            return lambda *words, **keys: self._call(getattr(self._target, name), *words, **keys)
        return self._call(getattr, self._target, name)

    def __call__(self, **options):
        return self._call(self._target, **options)

    def write(self, data):
        self._call(self._target.write, data)
        self._call(self._target.drain)

    def __enter__(self):
        return self._call(self._target.__aenter__)

    def __exit__(self, *_):
        self._call(self._target.__aexit__, None, None, None)

    def __iter__(self):
        with contextlib.suppress(StopAsyncIteration):
            while True:
                yield self._call(self._target.__anext__)


@contextlib.contextmanager
def session_class(kind):
    if kind == "sync":
        yield pinfold.Session
        return
    loop = asyncio.new_event_loop()
    faults = []
    loop.set_exception_handler(lambda _, context: faults.append(context))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield Blocking(loop, pinfold.aio.Session)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()
    assert faults == []


def wait_for_file(session, path):
    deadline = time.monotonic() + PATIENCE
    while session.run(["test", "-e", path]).status != "ok":
        assert time.monotonic() < deadline, f"{path} never appeared"
