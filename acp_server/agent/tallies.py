"""Each session's cost, changed lines and waiting proposal, without a fold.

They are counted when somebody looks, from where the last look ended, so a step does nothing for them. The file that
keeps them holds no text of a session, and may be lost.
"""

import contextlib
import json
import os
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from attrs import define, field

from acp_server.agent.journal import decode
from acp_server.core.cost import Cost
from acp_server.core.facts import Forked
from acp_server.protocol import events as e
from acp_server.protocol.codec import structure, unstructure
from acp_server.protocol.session import ChangeCount, SeqRange
from acp_server.store.log import Log, Row, SessionRow

FILE_NAME = "tallies-1.json"
# About a millisecond of work.
EVENTS_PER_PAGE = 200
# Counting shares a thread with the snapshots of commands, so during a turn it rests this many times as long as it took.
REST = 10
LONGEST_REST_SECONDS = 20
_TAKEN = ("usage", "filesChanged", "turnEnded", "proposal", "rewound", "forked")
_REPLY = '{"type":"appended","entry":{"type":"assistant"'
_MARKS = (*(f'"type":"{name}"' for name in _TAKEN), '"state":"delivered"', _REPLY)

ChangeCounter = Callable[[str], Awaitable[ChangeCount | None]]


@define
class Tally:
    updated: float = 0
    """That of the session's row, once all of its log is read."""
    seq: int = 0
    cost: Cost = field(factory=Cost)
    ending: str | None = None
    """The cause of its last turn's end, or else the outcome."""
    changed_at: int = 0
    counted_at: int = 0
    changes: ChangeCount | None = None
    proposed_at: list[int] = field(factory=list)
    answered_at: list[int] = field(factory=list)
    hidden: list[SeqRange] = field(factory=list)

    @property
    def has_proposal(self) -> bool:
        """A rewind can take a proposal away, or its answer."""
        return self._last_shown(self.proposed_at) > self._last_shown(self.answered_at)

    def _last_shown(self, seqs: list[int]) -> int:
        return max((seq for seq in seqs if not any(span.first <= seq <= span.last for span in self.hidden)), default=0)

    def take(self, row: Row) -> None:
        """A fact may come twice. As in the fold, a proposal waits until the model replies or the user says more."""
        if row.body.startswith(_REPLY):  # too many to decode
            self._answer(row.seq)
            return
        match record := decode(row.body):
            case e.UsageReported():
                self.cost += Cost.of(record.cost_usd)
            case e.FilesChanged():
                self.changed_at = row.seq
            case e.TurnEnded():
                self.ending = record.cause or record.outcome
            case e.Proposed():
                self.proposed_at.append(row.seq)
            case e.MessageChanged() if record.message.state == "delivered" and record.message.input != "":
                self._answer(row.seq)
            case e.Rewound():
                self.hidden = record.hidden or []
            case Forked():
                self.cost = Cost()

    def _answer(self, seq: int) -> None:
        if self.has_proposal:
            self.answered_at.append(seq)


class Tallies:
    def __init__(self, log: Log, tasks: TaskGroup) -> None:
        self._log, self._tasks, self._file = log, tasks, log.path.with_name(FILE_NAME)
        self._by_id = _load(self._file)
        self._is_changed = False
        self._counted: anyio.Event | None = None
        self._rests_until = 0.0

    def of(self, session_id: str) -> Tally | None:
        """None until its log has been read to the end once."""
        tally = self._by_id.get(session_id)
        return tally if tally and tally.updated else None

    def is_behind(self, row: SessionRow) -> bool:
        tally = self._by_id.get(row.id)
        return not tally or tally.updated != row.updated or tally.changed_at != tally.counted_at

    async def catch_up(self, rows: Sequence[SessionRow], count: ChangeCounter) -> None:
        """It can be cancelled at any point, and the next call goes on from there."""
        for row in rows:
            tally = self._by_id.setdefault(row.id, Tally())
            with contextlib.suppress(ValueError, LookupError, TypeError):  # a damaged log is listed all the same
                await self._read(row.id, tally)
            tally.updated = row.updated
            self._is_changed |= row.activity == "idle"
        while self._counted:
            await self._counted.wait()
        is_rested = time.monotonic() >= self._rests_until
        tallies = [(row.id, self._by_id[row.id]) for row in rows if is_rested or row.activity == "idle"]
        if due := [(key, tally) for key, tally in tallies if tally.changed_at != tally.counted_at]:
            self._counted = counted = anyio.Event()
            self._tasks.start_soon(self._count, due, count, counted)
            await counted.wait()

    async def _read(self, session_id: str, tally: Tally) -> None:
        last = self._log.last_seq(session_id)
        while tally.seq < last:
            end = min(tally.seq + EVENTS_PER_PAGE, last)
            rows, tally.seq = self._log.containing(session_id, _MARKS, tally.seq, end), end
            for row in rows:
                tally.take(row)
            await anyio.lowlevel.checkpoint()

    async def _count(self, due: list[tuple[str, Tally]], count: ChangeCounter, counted: anyio.Event) -> None:
        began = time.process_time()
        try:
            with contextlib.suppress(RuntimeError):  # the host is closing, and its snapshots' thread has ended
                for session_id, tally in due:
                    changed_at = tally.changed_at
                    tally.changes, tally.counted_at = await count(session_id), changed_at
                    self._is_changed = True
        finally:
            self._rests_until = time.monotonic() + min(REST * (time.process_time() - began), LONGEST_REST_SECONDS)
            self._counted = None
            counted.set()

    async def save(self, session_ids: Collection[str]) -> None:
        """Of those sessions only, since the others were deleted."""
        if self._is_changed:
            self._is_changed = False
            kept = {key: unstructure(tally) for key, tally in self._by_id.items() if key in session_ids}
            await anyio.to_thread.run_sync(_store, self._file, json.dumps(kept))


def _load(file: Path) -> dict[str, Tally]:
    try:
        return {key: structure(each, Tally) for key, each in json.loads(file.read_bytes()).items()}
    except (OSError, ValueError, AttributeError):
        return {}


def _store(file: Path, text: str) -> None:
    new = file.with_suffix(f".{os.urandom(4).hex()}")
    with contextlib.suppress(OSError):
        try:
            new.write_text(text)
            new.replace(file)
        finally:
            new.unlink(missing_ok=True)
