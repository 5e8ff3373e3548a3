"""Drives W&B's or Weave's official client: one JSON request a line on stdin, and one reply a line on stdout."""

import importlib
import json
import os
import sys

# Both clients read these when they are imported.
QUIET = {
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_SILENT": "true",
    "WEAVE_CAPTURE_CODE": "false",
    "WEAVE_CAPTURE_CLIENT_INFO": "false",
    "WEAVE_CAPTURE_SYSTEM_INFO": "false",
    "WEAVE_IMPLICITLY_PATCH_INTEGRATIONS": "false",
    "WEAVE_PRINT_CALL_LINK": "false",
    "WEAVE_USE_SERVER_CACHE": "false",
    "WEAVE_ENABLE_DISK_FALLBACK": "false",
}


def main(client: str) -> None:
    os.environ.update(QUIET)
    # The clients print, and may ask for a login. Neither must touch the channel.
    requests = os.fdopen(os.dup(0), encoding="utf-8")
    replies = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    sender = importlib.import_module(f"to_{client}").Sender()
    for line in requests:
        request = json.loads(line)
        try:
            reply = {"result": getattr(sender, request["method"])(**request["params"])}
        except Exception as error:
            reply = {"error": str(error) or type(error).__name__}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
