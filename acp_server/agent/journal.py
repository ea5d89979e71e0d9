"""Records to and from the log's rows."""

import json
from collections.abc import Iterator
from typing import cast

from attrs import evolve

from acp_server.agent.pacing import Steps
from acp_server.core.facts import Record, Replaced
from acp_server.core.history import Entry
from acp_server.core.state import State
from acp_server.protocol.codec import reader_of, structure, unstructure
from acp_server.protocol.errors import StorageFailed
from acp_server.store.log import Log, Row

# About a millisecond of work.
ROWS_PER_PAGE = 50
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_read_record = reader_of(cast("type[Record]", Record))


class EncodedHistory(list[Entry]):
    """A history whose JSON was made beforehand, a little at a time. It is not changed afterwards."""

    json = ""

    @classmethod
    def of(cls, history: list[Entry]) -> Steps["EncodedHistory"]:
        pieces = []
        for start in range(0, len(history), ROWS_PER_PAGE):
            pieces.append(_ENCODER.encode(unstructure(history[start : start + ROWS_PER_PAGE]))[1:-1])
            yield
        encoded = cls(history)
        encoded.json = f"[{','.join(pieces)}]"
        return encoded


def encode(record: Record) -> tuple[Record, str]:
    """The record as it will be read back, and its JSON."""
    if isinstance(record, Replaced) and isinstance(history := record.entries, EncodedHistory):
        bare, text = encode(evolve(record, entries=[]))
        return evolve(cast("Replaced", bare), entries=history), text.replace(
            '"entries":[]', f'"entries":{history.json}', 1
        )
    text = _ENCODER.encode(unstructure(record))
    # A file name that is not UTF-8 reaches us as lone surrogates, which neither SQLite, a client nor a model takes.
    clean = text if text.isascii() else text.encode(errors="replace").decode()
    return record if clean == text else decode(clean), clean


def decode(body: str) -> Record:
    return _read_record(json.loads(body))


def decoding(body: str) -> Steps[Record]:
    """The same in steps, since one record may hold a whole history."""
    data = json.loads(body)
    if not (isinstance(data, dict) and data.get("type") == "replaced"):
        return _read_record(data)
    stored, entries = data["entries"], list[Entry]()
    for start in range(0, len(stored), ROWS_PER_PAGE):
        yield
        entries += structure(stored[start : start + ROWS_PER_PAGE], list[Entry], strict=False)
    return evolve(structure(data | {"entries": []}, Replaced, strict=False), entries=entries)


class Fold:
    """A session's state, read a page at a time. The log only grows, so other work may come between two pages."""

    def __init__(self, log: Log, session_id: str, up_to_seq: int | None = None) -> None:
        self.state = State(session_id)
        self._log, self._up_to_seq = log, up_to_seq
        self._seq = self._read_of_seq = 0

    def reading(self) -> Steps[None]:
        """Up to the log's present end."""
        state = self.state
        while True:
            rows = self._log.records(state.id, self._seq, self._read_of_seq, ROWS_PER_PAGE)
            for row in rows:
                try:
                    if row.seq != state.seq + row.is_event:
                        raise ValueError("a record before it is missing")
                    if self._up_to_seq is not None and row.seq > self._up_to_seq:
                        return
                    state.apply((yield from decoding(row.body)))
                except (ValueError, LookupError, TypeError) as error:
                    raise self._damaged(f" at event {row.seq}: {error}") from None
                self._seq, self._read_of_seq = row.seq, self._read_of_seq + 1 if row.seq == self._seq else 1
            if len(rows) < ROWS_PER_PAGE:
                return
            yield

    def finish(self) -> State:
        for _ in self.reading():
            pass
        if not hasattr(self.state, "opened"):
            raise self._damaged(": its records are missing")
        return self.state

    def _damaged(self, how: str) -> StorageFailed:
        return StorageFailed(f"session {self.state.id} in {self._log.path} is damaged{how}")


def rows(log: Log, session_id: str, up_to_seq: int) -> Iterator[Row]:
    """Those that are there at the first step: more facts may follow the last event."""
    seq = read_of_seq = 0
    of_last_seq = log.count(session_id, up_to_seq)
    while page := log.records(session_id, seq, read_of_seq, ROWS_PER_PAGE):
        for row in page:
            seq, read_of_seq = row.seq, read_of_seq + 1 if row.seq == seq else 1
            if (seq, read_of_seq) > (up_to_seq, of_last_seq):
                return
            yield row
