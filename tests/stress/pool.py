"""One `pinfold serve`, shared by many threads."""

import json
import subprocess
import threading
from concurrent import futures
from typing import Any

from fixture import PATIENCE, PINFOLD, Fault, Fixture, require

Json = dict[str, Any]


class Pool:
    def __init__(self, fixture: Fixture, *flags: str) -> None:
        self.process = fixture.start(PINFOLD, "serve", *flags, stderr=subprocess.DEVNULL)
        self._awaited: dict[str, futures.Future[Json]] = {}
        self._strays: list[str] = []
        self._lock = threading.Lock()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                try:
                    result = json.loads(line)
                    self._awaited.pop(result["id"]).set_result(result)
                except (ValueError, KeyError):
                    self._strays.append(line[:300])

    def submit(self, request: Json) -> "futures.Future[Json]":
        assert self.process.stdin
        future = self._awaited[request["id"]] = futures.Future()
        with self._lock:
            print(json.dumps(request), file=self.process.stdin, flush=True)
        return future

    def ask(self, request: Json) -> Json:
        try:
            return self.submit(request).result(PATIENCE)
        except futures.TimeoutError:
            raise Fault(f"no result for {request}; stray lines: {self._strays[:3]}") from None

    def close(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        status = self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        require(status == 0, f"the server exited {status}")
        require(not self._strays, f"the server wrote lines that answer nothing: {self._strays[:3]}")
