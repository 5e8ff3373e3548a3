"""JSON lines to and from the parent process."""

import json
import os
import queue
import signal
import threading
import time
import traceback
from typing import Any

from .errors import FatalError, UsageError

Message = dict[str, Any]

BEAT_SECONDS = 1.0
# How long the worker may use no processor time and still count as alive. Until its first reply, it may be downloading.
STALLED_SECONDS = 5.0
STALLED_LOADING_SECONDS = 600.0
# Requests made together arrive a moment apart. Waiting this long for the rest puts them in one batch.
GATHER_SECONDS = 0.002


class Channel:
    def __init__(self) -> None:
        # Whatever a library prints goes to stderr, and cannot corrupt a reply.
        self._out = os.fdopen(os.dup(1), "w", encoding="utf-8")
        os.dup2(2, 1)
        self._writing = threading.Lock()
        # Not `SimpleQueue`: in Python 3.11 its timed `get` can wait for ever if the thread is paused past the deadline.
        self._inbox: queue.Queue[bytes] = queue.Queue()
        self._stalled_after = STALLED_LOADING_SECONDS
        # Ctrl-C reaches the whole process group, and the parent may still want a checkpoint.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Thread(target=self._read, daemon=True).start()
        threading.Thread(target=self._beat, daemon=True).start()

    def receive(self, wait: float | None) -> list[Message]:
        """Everything that has arrived, after waiting up to that many seconds, or for ever, for the first."""
        lines: list[bytes] = []
        try:
            while True:
                lines.append(self._inbox.get(timeout=GATHER_SECONDS if lines else wait))
        except queue.Empty:
            return [json.loads(line) for line in lines]

    def reply(self, request: int, result: object) -> None:
        self._stalled_after = STALLED_SECONDS
        self._send({"id": request, "result": result})

    def fail(self, request: int, error: Exception) -> None:
        expected = isinstance(error, UsageError | FatalError)
        text = str(error) if expected else "".join(traceback.format_exception(error, limit=-4)).strip()
        self._send({"id": request, "error": text, "usage": isinstance(error, UsageError)})

    def _send(self, message: Message) -> None:
        line = json.dumps(message, separators=(",", ":"))
        with self._writing:
            self._out.write(line + "\n")
            self._out.flush()

    def _read(self) -> None:
        """The pipe closes however the parent ends, and torch lets this thread run in the middle of a computation."""
        try:
            # Not `sys.stdin`: Python aborts if a thread holds that one when it exits, which hides the real error.
            with os.fdopen(os.dup(0), "rb") as lines:
                for line in lines:
                    self._inbox.put(line)
        finally:
            os._exit(0)

    def _beat(self) -> None:
        """Shows life while other threads use the processor, so a deadlock falls silent like a frozen process."""
        used, last_work = 0.0, time.monotonic()
        while True:
            by_others = time.process_time() - time.thread_time()
            if by_others > used + 0.001:
                last_work = time.monotonic()
            used = by_others
            if time.monotonic() - last_work < self._stalled_after:
                self._send({})
            time.sleep(BEAT_SECONDS)
