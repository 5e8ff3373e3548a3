"""Prints what an offline W&B run would upload, from its transaction log."""

import json
import struct
import sys
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from wandb.proto.wandb_internal_pb2 import Record

# LevelDB's log format: blocks of chunks, each with a checksum, a length and a kind.
BLOCK, HEADER = 32768, 7
WHOLE, LAST = 1, 4

data, at, pending, records = Path(sys.argv[1]).read_bytes(), HEADER, b"", []
while at + HEADER <= len(data):
    if BLOCK - at % BLOCK < HEADER:
        at += BLOCK - at % BLOCK
        continue
    _, length, kind = struct.unpack_from("<IHB", data, at)
    pending += data[at + HEADER : at + HEADER + length]
    at += HEADER + length
    if kind in (WHOLE, LAST):
        records.append(MessageToDict(Record.FromString(pending)))
        pending = b""
print(json.dumps(records))
