"""One SQLite database per workspace. It stores JSON text, and knows nothing of what that means."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

from acp_server.config.footing import Footing
from acp_server.protocol.errors import StorageFailed
from acp_server.records import frozen
from acp_server.store.checkpoints import BACKSTOP_PAGES, KEPT_BYTES, Checkpoints

FORMAT_VERSION = 1
PAGE_BYTES = 2**20
SCHEMA = (
    """CREATE TABLE sessions (id TEXT PRIMARY KEY, parent TEXT, name TEXT, title TEXT NOT NULL,
        created REAL NOT NULL, updated REAL NOT NULL, activity TEXT NOT NULL, host TEXT)""",
    # `seq` is an event's own; a fact has that of the event before it. The row id keeps the order.
    # A fact's `is_event` is NULL, so the index lets any number of them through, but never one event twice.
    "CREATE TABLE records (session TEXT NOT NULL, seq INTEGER NOT NULL, is_event INTEGER, body TEXT NOT NULL)",
    "CREATE UNIQUE INDEX records_of_session ON records (session, seq, is_event)",
    "CREATE TABLE messages (id TEXT PRIMARY KEY, session TEXT NOT NULL) WITHOUT ROWID",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


@frozen
class SessionRow:
    id: str
    parent: str | None
    name: str | None
    title: str
    created: float
    updated: float
    activity: str
    host: str | None

    @property
    def is_unfinished_copy(self) -> bool:
        """A fork is a child of its origin until it is whole. Any other child has a name."""
        return self.parent is not None and self.name is None


@frozen
class Row:
    seq: int
    is_event: bool
    body: str


def _advice(error: Exception) -> str:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return "Restore it, or move it away to start afresh."
    if name.startswith("SQLITE_BUSY"):
        return "Another process holds it; `acp sessions` names a host that is suspended."
    return "Is the disk full or read-only?"


class Log:
    """Opens on first use, in a folder that exists. Every failure is a `StorageFailed`, and changes nothing."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "log.sqlite3"
        self.footing = Footing()
        """SQLite would go on writing to a file that has no name any more."""
        self.written_file = self.path.with_name(f"{self.path.name}-wal")
        """Every process writes its changes here first."""
        self._files = self.path, self.written_file
        self._connection: sqlite3.Connection | None = None
        self._is_durable: bool | None = None
        self._checkpoints = Checkpoints(*self._files)

    def _open(self) -> sqlite3.Connection:
        if self.path.exists():
            # Read-only, so that a newer store is refused untouched.
            with contextlib.closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True)) as look:
                if (version := look.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                    raise StorageFailed(
                        f"{self.path} has format {version}, from a newer acp; this one reads up to "
                        f"{FORMAT_VERSION}. Upgrade acp."
                    )
        else:
            os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
        db = sqlite3.connect(self.path, isolation_level=None)
        try:
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA cache_size = -512")
            db.execute(f"PRAGMA wal_autocheckpoint = {BACKSTOP_PAGES}")
            db.execute(f"PRAGMA journal_size_limit = {KEPT_BYTES}")
            with db:
                db.execute("BEGIN IMMEDIATE")
                if db.execute("PRAGMA user_version").fetchone()[0] == 0:
                    for statement in SCHEMA:
                        db.execute(statement)
            for file in filter(Path.exists, self._files):
                self.footing.add("log", file)
        except (sqlite3.Error, OSError):
            db.close()
            raise
        return db

    @contextlib.contextmanager
    def _db(self, *, checks_footing: bool = True) -> Iterator[sqlite3.Connection]:
        if checks_footing or self.footing.loss or not self._connection:
            self.footing.require()
        try:
            self._connection = self._connection or self._open()
            yield self._connection
        except (sqlite3.Error, OSError) as error:
            raise StorageFailed(f"cannot use {self.path}: {error}. {_advice(error)}") from None

    @contextlib.contextmanager
    def _transaction(self, *, durable: bool = False, checks_footing: bool = True) -> Iterator[sqlite3.Connection]:
        with self._db(checks_footing=checks_footing) as db, db:
            # Any commit survives a crash of the process; a durable one, a loss of power too.
            if durable is not self._is_durable:
                db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._is_durable = durable
            db.execute("BEGIN IMMEDIATE")
            yield db

    def append(
        self, session: SessionRow, rows: Sequence[Row], new_message_ids: Sequence[str], *, durable: bool
    ) -> None:
        """It is called several times a step, so a caller that promises something checks the footing itself."""
        s = session
        with self._transaction(durable=durable, checks_footing=False) as db:
            db.execute(
                "INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE "
                "SET title = excluded.title, updated = excluded.updated, activity = excluded.activity, "
                # A copy that was made as a child of its origin now stands by itself.
                "parent = excluded.parent, created = excluded.created, "
                "host = CASE WHEN parent IS excluded.parent THEN host ELSE excluded.host END",
                (s.id, s.parent, s.name, s.title, s.created, s.updated, s.activity, s.host),
            )
            db.executemany(
                "INSERT INTO records VALUES (?, ?, ?, ?)", [(s.id, r.seq, r.is_event or None, r.body) for r in rows]
            )
            for key in new_message_ids:
                db.execute("INSERT INTO messages VALUES (?, ?)", (key, s.id))
        self._checkpoints.note_commit(sum(len(row.body) for row in rows))

    def records(self, session_id: str, from_seq: int, skip: int, limit: int) -> list[Row]:
        query = (
            "SELECT seq, is_event IS 1, body FROM records WHERE session = ? AND seq >= ? "
            "ORDER BY seq, rowid LIMIT ? OFFSET ?"
        )
        with self._db() as db:
            return [Row(*row) for row in db.execute(query, (session_id, from_seq, limit, skip))]

    def count(self, session_id: str, seq: int) -> int:
        """The event `seq` and the facts that follow it."""
        with self._db() as db:
            query = "SELECT count(*) FROM records WHERE session = ? AND seq = ?"
            return int(db.execute(query, (session_id, seq)).fetchone()[0])

    def events(self, session_id: str, after_seq: int) -> tuple[list[Row], bool]:
        """About a megabyte of events, and whether there may be more."""
        page, size = [], 0
        query = "SELECT seq, is_event, body FROM records WHERE session = ? AND seq > ? AND is_event ORDER BY seq"
        with self._db() as db, contextlib.closing(db.execute(query, (session_id, after_seq))) as rows:
            for row in rows:
                page.append(Row(*row))
                if (size := size + len(row[2])) > PAGE_BYTES:
                    return page, True
        return page, False

    def last_seq(self, session_id: str) -> int:
        with self._db() as db:
            return db.execute("SELECT max(seq) FROM records WHERE session = ?", (session_id,)).fetchone()[0] or 0

    def containing(self, session_id: str, texts: Sequence[str], after_seq: int, up_to_seq: int) -> list[Row]:
        """The records that hold one of these texts, from the first fact after the event `after_seq`."""
        holds = " OR ".join("instr(body, ?)" for _ in texts)
        query = (
            "SELECT seq, is_event IS 1, body FROM records WHERE session = ? AND seq BETWEEN ? AND ? "
            f"AND (seq > ? OR is_event IS NOT 1) AND ({holds}) ORDER BY seq, rowid"
        )
        with self._db() as db:
            return [Row(*row) for row in db.execute(query, (session_id, after_seq, up_to_seq, after_seq, *texts))]

    def last_containing(self, session_id: str, text: str) -> str | None:
        query = "SELECT body FROM records WHERE session = ? AND is_event AND instr(body, ?) ORDER BY seq DESC LIMIT 1"
        with self._db() as db:
            return next((body for (body,) in db.execute(query, (session_id, text)).fetchall()), None)

    def sessions(self) -> list[SessionRow]:
        with self._db() as db:
            return [SessionRow(*row) for row in db.execute("SELECT * FROM sessions ORDER BY created DESC")]

    def session(self, session_id: str) -> SessionRow | None:
        with self._db() as db:
            row = db.execute("SELECT * FROM sessions WHERE id = ?", (session_id,)).fetchone()
        return SessionRow(*row) if row else None

    def session_of_message(self, message_id: str) -> str | None:
        with self._db() as db:
            row = db.execute("SELECT session FROM messages WHERE id = ?", (message_id,)).fetchone()
        return row[0] if row else None

    def hand_over(self, session_id: str, old_host: str | None, new_host: str | None) -> bool:
        """False if `old_host` is no longer the session's, because another process came first."""
        with self._transaction() as db:
            query = "UPDATE sessions SET host = ? WHERE id = ? AND host IS ?"
            return db.execute(query, (new_host, session_id, old_host)).rowcount == 1

    def delete(self, session_ids: Sequence[str]) -> None:
        with self._db() as db:
            db.execute("PRAGMA secure_delete = ON")
        with self._transaction(durable=True) as db:
            for table, column in (("records", "session"), ("messages", "session"), ("sessions", "id")):
                db.executemany(f"DELETE FROM {table} WHERE {column} = ?", [(key,) for key in session_ids])
        with contextlib.suppress(StorageFailed):  # The sessions are gone all the same.
            self._give_space_back()

    def _give_space_back(self) -> None:
        self._checkpoints.wait()
        with self._db() as db:
            free, pages = (db.execute(f"PRAGMA {count}").fetchone()[0] for count in ("freelist_count", "page_count"))
            # A vacuum copies all that is left, so it waits until that is the smaller part.
            if 2 * free >= pages or not db.execute("SELECT 1 FROM sessions").fetchone():
                db.execute("VACUUM")
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._checkpoints.wait()
        self.footing.close()
        if self._connection:
            self._connection.close()
            self._connection = self._is_durable = None
