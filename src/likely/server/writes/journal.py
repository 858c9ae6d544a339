"""The journal: a SQLite file beside the model, which all workers share.

Writes have the positions 1, 2, 3 and so on, without gaps. The last one is never removed.
"""

import hashlib
import json
import secrets
import sqlite3
import stat
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from likely.errors import LikelyError

KEY_SECONDS = 24 * 3600  # how long a client may go on retrying
MOST_IN_A_GROUP = 1000  # writes in one statement, well under SQLite's limit on parameters
_BUSY_SECONDS = 30  # for another worker's transaction to end
_FORMAT = 1
_WAL_BYTES = 4 * 2**20  # SQLite's own size between checkpoints; a burst's excess is given back

_SETUP = f"""
PRAGMA synchronous = FULL;  -- a commit outlasts a power cut
PRAGMA fullfsync = ON;  -- on macOS too
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
PRAGMA journal_size_limit = {_WAL_BYTES};
"""
_TABLES = """
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS writes (
    position INTEGER PRIMARY KEY, kind TEXT, at REAL, users TEXT, body BLOB);
CREATE TABLE IF NOT EXISTS keys (key INTEGER PRIMARY KEY, request INTEGER, position, at INTEGER);
CREATE TABLE IF NOT EXISTS forgotten (digest BLOB PRIMARY KEY, position) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS cells (item, name, position, PRIMARY KEY (item, name)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS alerts (
    number INTEGER PRIMARY KEY AUTOINCREMENT, incident, event, position, at, line,
    UNIQUE (incident, event));
COMMIT;
"""


class Key(NamedTuple):
    """Digests of an Idempotency-Key and of its request, for either may name a person."""

    key: int
    request: int


class Write(NamedTuple):
    kind: str
    body: bytes
    users: str | None = None  # of events: as `listing` gives them
    key: Key | None = None


class Entry(NamedTuple):
    position: int
    kind: str
    at: float
    body: bytes


class Receipt(NamedTuple):
    position: int
    repeated: bool = False  # its key was known, so nothing was added
    conflicts: bool = False  # and the key came with another request then


def journal_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.journal")


def listing(users: Sequence[str]) -> str:
    """The inside of a JSON list, so that those of several writes join with commas."""
    return json.dumps(users)[1:-1]


def _marks(rows: int, width: int) -> str:
    return ",".join([f"({','.join('?' * width)})"] * rows)


class Journal:
    def __init__(self, model: Path, kind: str) -> None:
        self.path, self._connections = journal_path(model), threading.local()
        try:
            if not self.path.exists():  # whoever cannot read the model cannot read this
                self.path.touch(stat.S_IMODE(model.stat().st_mode) | stat.S_IWUSR)
            self._connection.executescript(_TABLES)
            first = {"format": _FORMAT, "kind": kind, "folded": 0, "published": ""}
            first |= {"id": secrets.token_hex(), "salt": secrets.token_bytes()}
            with self.transaction():
                self.run_each("INSERT OR IGNORE INTO facts VALUES (?, ?)", list(first.items()))
        except (OSError, sqlite3.Error) as error:
            raise LikelyError(
                f"Cannot open the journal {self.path}: {getattr(error, 'strerror', error)}. Check "
                "the folder's permissions and free space, or restore the file."
            ) from error
        if self.fact("format") > _FORMAT:
            raise LikelyError(f"{self.path} was written by a newer likely. Upgrade likely.")
        if self.fact("kind") != kind:
            raise LikelyError(
                f"{self.path} is of another kind of model. Give the model a new name."
            )
        self.id: str = self.fact("id")
        self._salt: bytes = self.fact("salt")

    @property
    def _connection(self) -> sqlite3.Connection:
        if (connection := getattr(self._connections, "own", None)) is None:
            connection = sqlite3.connect(self.path, _BUSY_SECONDS, isolation_level=None)
            connection.executescript(_SETUP)
            self._connections.own = connection
        return connection

    def run(self, statement: str, *values: object) -> list[Any]:
        return self._connection.execute(statement, values).fetchall()

    def run_each(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        self._connection.executemany(statement, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of it is on the disk at the end, or none. Other workers' writes wait for it."""
        connection = self._connection
        if connection.in_transaction:
            yield
            return
        connection.execute("BEGIN IMMEDIATE")
        try:
            yield
            connection.commit()
        except BaseException:
            connection.rollback()
            raise

    def fact(self, name: str) -> Any:
        return self.run("SELECT (SELECT value FROM facts WHERE name = ?)", name)[0][0]

    def set_fact(self, name: str, value: object) -> None:
        self.run("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, value)

    def digest(self, data: bytes, size: int = 16) -> bytes:
        return hashlib.blake2b(data, digest_size=size, salt=self._salt[:16]).digest()

    def key_of(self, key: bytes | None, request: bytes) -> Key | None:
        if key is None:
            return None
        return Key(*(int.from_bytes(self.digest(part, 8), signed=True) for part in (key, request)))

    def head(self) -> int:
        """The position of the last write."""
        return self.run("SELECT max(position) FROM writes")[0][0] or 0

    def entries(self, after: int, through: int) -> list[Entry]:
        query = "SELECT position, kind, at, body FROM writes WHERE position > ? AND position <= ?"
        return [*map(Entry._make, self.run(f"{query} ORDER BY position", after, through))]

    def users_after(self, position: int) -> tuple[int, list[str] | None]:
        """The head, and the users of the writes up to it; None if one may concern anybody."""
        head, general, users = self.run(
            "SELECT max(position), max(users IS NULL), group_concat(nullif(users, ''))"
            " FROM writes WHERE position > ?",
            position,
        )[0]
        return head or position, None if general else json.loads(f"[{users or ''}]")

    def receipt(self, key: Key | None) -> Receipt | None:
        """Of the write that came with this key before, if one did."""
        if key is None or (earlier := self._known([key.key]).get(key.key)) is None:
            return None
        return Receipt(earlier[1], True, earlier[0] != key.request)

    def _known(self, keys: list[int]) -> dict[int, tuple[int, int]]:
        query = f"SELECT key, request, position FROM keys WHERE key IN {_marks(1, len(keys))}"
        return {key: (request, position) for key, request, position in self.run(query, *keys)}

    def append(self, writes: Sequence[Write]) -> list[Receipt]:
        """In few statements, since after each this thread must wait for the interpreter."""
        keys = [write.key.key for write in writes if write.key]
        receipts, new_writes, new_keys = list[Receipt](), list[object](), list[object]()
        with self.transaction():
            known, position, now = self._known(keys) if keys else {}, self.head(), time.time()
            for kind, body, users, key in writes:
                if key and (earlier := known.get(key.key)):
                    receipts.append(Receipt(earlier[1], True, earlier[0] != key.request))
                    continue
                position += 1
                receipts.append(Receipt(position))
                new_writes += position, kind, now, users, body
                if key:
                    known[key.key] = key.request, position
                    new_keys += *key, position, int(now)
            for table, cells, width in ("writes", new_writes, 5), ("keys", new_keys, 4):
                if cells:
                    marks = _marks(len(cells) // width, width)
                    self.run(f"INSERT INTO {table} VALUES {marks}", *cells)
        return receipts

    def trim(self, before: int) -> None:
        """Drop the writes before this position, and the keys that have expired."""
        self.run("DELETE FROM writes WHERE position < ?", before)
        self.run("DELETE FROM keys WHERE at < ?", time.time() - KEY_SECONDS)

    def scrub(self) -> None:
        """Leave no copy of what was deleted: pages and the WAL both keep old bytes."""
        self.run("VACUUM")
        if self.run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise sqlite3.OperationalError("another program is reading the journal")
