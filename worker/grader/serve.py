"""Runs one `python` grader. The first line on stdin brings its source, and each later one a sample and an item.

Every line is answered by one line of JSON. Only the standard library is used, from Python 3.10 on.
"""

import inspect
import json
import math
import os
import signal
import sys
import threading
import time
import traceback
import types
from collections.abc import Callable
from typing import Any

FILE_NAME = "<grader>"
MAX_ERROR_CHARACTERS = 1000

Grade = Callable[[dict[str, Any], Any], object]


class NoJsonOutput(KeyError):
    """The grader asked for the reply as JSON, and the model wrote none. That is the model's mistake."""


class Sample(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise NoJsonOutput(key) if key == "output_json" else KeyError(key)


def load(source: str) -> Grade:
    # A registered module, because dataclasses and pydantic look their own module up.
    module = sys.modules["grader"] = types.ModuleType("grader")
    exec(compile(source, FILE_NAME, "exec"), module.__dict__)
    grade: Grade | None = getattr(module, "grade", None)
    if not callable(grade):
        raise NameError("it must define grade(sample, item)")
    try:
        inspect.signature(grade).bind({}, {})
    except TypeError:
        raise TypeError("grade must take two arguments, sample and item") from None
    return grade


def run(grade: Grade, request: dict[str, Any]) -> dict[str, Any]:
    try:
        result = grade(Sample(request["sample"]), request["item"])
    except NoJsonOutput:
        return {
            "value": 0,
            "reason": "The reply is not the JSON that was asked for, so there is no sample['output_json'].",
        }
    if hasattr(result, "__float__") and not isinstance(result, str) and math.isfinite(result):
        return {"value": float(result)}
    return {"error": f"grade returned {result!r:.100}, not a finite number"}


def describe(error: BaseException) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == FILE_NAME]
    place = f" (line {lines[-1]} of the source)" if lines else ""
    return f"{type(error).__name__}: {error}"[:MAX_ERROR_CHARACTERS] + place


def end_with_parent(parent: int) -> None:
    """A grader stuck in a loop never sees its input close."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def main() -> None:
    # The pipes move to private descriptors, so that whatever the grader prints or reads cannot disturb them.
    requests = os.fdopen(os.dup(0), encoding="utf-8")
    answers = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # Ctrl-C reaches the whole process group. The parent decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, args=(os.getppid(),), daemon=True).start()

    grade: Grade | None = None
    for line in requests:
        answer: dict[str, Any] = {}
        try:
            if grade is None:
                grade = load(json.loads(line)["source"])
            else:
                answer = run(grade, json.loads(line))
        except (Exception, SystemExit) as error:
            answer = {"error": describe(error)}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
