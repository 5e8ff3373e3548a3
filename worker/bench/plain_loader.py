"""The import's peer: a maildir into SQLite with the standard library, in one transaction, and indexed last."""

import json
import sqlite3
import sys
from email import message_from_bytes
from email.utils import getaddresses, parseaddr, parsedate_to_datetime
from pathlib import Path

SCHEMA = """
CREATE TABLE mails (id INTEGER PRIMARY KEY, message_id, sender, date, subject, body, file);
CREATE TABLE recipients (mail INTEGER, address TEXT, kind TEXT);
CREATE VIRTUAL TABLE words USING fts5 (subject, body, content = mails, content_rowid = id);
"""
INDEXES = """
CREATE INDEX by_id ON mails (message_id);
CREATE INDEX by_address ON recipients (address, mail);
INSERT INTO words (words) VALUES ('rebuild');
"""


def add(database: sqlite3.Connection, path: Path) -> None:
    # The default policy, compat32, is several times as fast as the newer one.
    message = message_from_bytes(path.read_bytes())
    parts = [part.get_payload(decode=True) for part in message.walk() if part.get_content_type() == "text/plain"]
    body = b"".join(part for part in parts if isinstance(part, bytes))
    row = (
        message["message-id"],
        parseaddr(message.get("from", ""))[1].lower(),
        parsedate_to_datetime(message["date"]).timestamp(),
        str(message["subject"]),
        body.decode(message.get_content_charset("utf-8"), "replace"),
        str(path),
    )
    mail = database.execute("INSERT INTO mails VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid
    for kind in ("to", "cc", "bcc"):
        rows = [(mail, address.lower(), kind) for _, address in getaddresses(message.get_all(kind, []))]
        database.executemany("INSERT INTO recipients VALUES (?, ?, ?)", rows)


def main(maildir: str, store: str) -> None:
    database = sqlite3.connect(store)
    database.executescript(SCHEMA)
    files = sorted(path for path in Path(maildir).rglob("*") if path.is_file())
    for path in files:
        add(database, path)
    database.commit()
    database.executescript(INDEXES)
    print(json.dumps({"imported": len(files)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
