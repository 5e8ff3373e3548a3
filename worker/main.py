"""The local engine's worker. It takes requests as JSON lines on stdin and answers on stdout, in any order."""

import gc
import json
import sys

from rollgym_worker.channel import Channel


def main() -> None:
    # The channel comes first, so that the worker shows life, and dies with its parent, during the slow imports.
    channel = Channel()
    gc.disable()
    from rollgym_worker.service import serve

    gc.freeze()
    gc.enable()
    serve(channel, json.loads(sys.argv[1]))


if __name__ == "__main__":
    main()
