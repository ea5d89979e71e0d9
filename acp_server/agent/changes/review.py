"""The requests of review and undo."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence, Set
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from attrs import evolve

from acp_server.agent.changes.command_diff import CommandChanges, changes_of
from acp_server.agent.changes.diffing import DiffBuilder
from acp_server.agent.changes.exchanging import Exchange, exchange_files
from acp_server.agent.changes.restoring import Restoration, result_of
from acp_server.agent.changes.selecting import Selected
from acp_server.protocol.changes import ChangeParams, Conflict, DiffParams, DiffResult, UndoResult
from acp_server.protocol.errors import InvalidParams, StorageFailed
from acp_server.records import frozen
from acp_server.workspace.files.buffers import Buffers
from acp_server.workspace.snapshots.database import FAILURES, is_damage
from acp_server.workspace.snapshots.journal import Selection, Stamp
from acp_server.workspace.snapshots.plan import Left, Move, UndoPlan
from acp_server.workspace.snapshots.reviewer import UnknownHunk
from acp_server.workspace.snapshots.rewriter import CHANGED_JUST_NOW
from acp_server.workspace.snapshots.tracker import OnChange, Tracker
from acp_server.workspace.snapshots.version import printable
from acp_server.workspace.snapshots.worker import Snapshots, Worker

_EXCHANGES_PER_BATCH = 25


@frozen
class Attempt:
    """One undo or redo. `on_start` is called before its first write, so that one cut by a kill can be redone."""

    undo_id: str
    force: bool = False
    dry_run: bool = False
    on_start: Callable[[], None] = lambda: None


class Changes(Tracker):
    """A `session_id` is a root session's. The one in `params` may be a sub-agent's, which narrows the selection."""

    def __init__(
        self, workspace: Path, folder: Path, buffers: Buffers, hidden: Sequence[Path], on_change: OnChange
    ) -> None:
        workspace = workspace.resolve()
        super().__init__(workspace, Worker(workspace, folder, hidden), on_change)
        self._buffers = buffers
        self._reviewing = asyncio.Lock()

    async def diff(self, session_id: str, params: DiffParams) -> DiffResult:
        async with self._review():
            try:
                selected = await self._select(session_id, params)
            except FAILURES:
                unstored = Selected.of(Selection(session_id, turn_id=params.turn_id), list(self.omissions), {})
                if omitted := list(unstored.omissions().values()):
                    return DiffResult(files=[], omitted=omitted)
                raise
            builder = DiffBuilder(self._workspace, selected, params)
            for target in selected.targets():  # One at a time, so that a command need not wait for them all.
                await self._worker.run(partial(builder.add, target))
            return builder.result()

    async def of_command(self, command_id: str) -> CommandChanges | None:
        """None if the snapshots cannot be read."""
        try:
            return None if self._closed else await self._worker.run(partial(changes_of, command_id))
        except FAILURES:
            return None

    async def keep(self, session_id: str, params: ChangeParams) -> None:
        async with self._review():
            targets = (await self._select(session_id, params)).targets()
            await self._worker.run(lambda snapshots: snapshots.reviewer.keep(targets))

    async def undo(self, session_id: str, params: ChangeParams, attempt: Attempt) -> UndoResult:
        async with self._review():
            selected = await self._select(session_id, params)
            result = await self._undo(selected, attempt)
            if not params.last_turn:
                return result
            turn_id, earlier = selected.selection.turn_id, None
            if not result.restored:
                everything = await self._select(session_id, evolve(params, last_turn=None))
                earlier = await self._worker.run(partial(everything.last_turn, but=turn_id))
            return evolve(result, turn_id=turn_id, earlier_turn_id=earlier)

    async def rewind(self, session_id: str, since_seq: int, attempt: Attempt) -> UndoResult:
        async with self._review():
            return await self._undo(await self._read(Selection(session_id, since_seq=since_seq)), attempt)

    async def redo(self, session_id: str, attempt: Attempt) -> UndoResult:
        async with self._review():
            selected = await self._read(Selection(session_id))
            caused = [record for record in selected.session if record.cause == attempt.undo_id]
            moves = Move.back_from(record for record in caused if record.kind == "unmove")
            plan = UndoPlan("redo", session_id, attempt.force)
            plan.moves = [evolve(move, source=move.destination, destination=move.source) for move in moves]
            plan.folders = {record.path for record in caused if record.kind == "folder"}
            targets = selected.targets({record.path for record in caused if record.kind == "undo"})
            await self._worker.run(lambda snapshots: snapshots.planner.plan_redo(plan, targets, attempt.undo_id))
            return await self._carry_out(plan, attempt, {})

    async def exchange(self, stamp: Stamp, announced: Stamp, files: Sequence[Exchange]) -> dict[Path, str]:
        """Replace each file that is still the old one. Returns why each that failed did."""
        failures: dict[Path, str] = {}
        async with self._review():
            for start in range(0, len(files), _EXCHANGES_PER_BATCH):
                batch, unsaved = files[start : start + _EXCHANGES_PER_BATCH], self._buffers.unsaved()
                failures |= {each.path: CHANGED_JUST_NOW for each in batch if each.path in unsaved}
                ready = [each for each in batch if each.path not in failures]
                failures |= await self._worker.run(partial(exchange_files, self._workspace, stamp, ready))
        if paths := [printable(self.key(each.path)) for each in files if each.path not in failures]:
            self._on_change(announced, paths)
        return failures

    async def forget_all_but(self, sessions: Callable[[], Set[str]]) -> str | None:
        """Returns why the others' snapshots stay, if they do. With the last session, a damaged store goes too."""
        async with self._reviewing:
            await self.settled()
            left = sessions()
            self.omissions = {record for record in self.omissions if record.stamp.session_id in left}
            try:
                stored = await self._worker.run(lambda snapshots: snapshots.journal.sessions())
                gone = stored - sessions()  # Asked second, since another host may start one at any time.
                await self._worker.run(lambda snapshots: snapshots.capacity.forget(gone))
            except FAILURES as error:
                if left or not is_damage(error):
                    return self._explain(error)
                await self._worker.discard()
            if self._baseline and self._baseline.done():
                self._baseline = None  # The copy of the workspace may have gone.
            return None

    @asynccontextmanager
    async def _review(self) -> AsyncIterator[None]:
        """One request at a time, on a journal that is up to date, with failures as the protocol's errors."""
        async with self._reviewing:
            await self.settled()
            try:
                yield
            except UnknownHunk:
                message = "there is no such hunk: it was undone or has changed; ask for the diff again"
                raise InvalidParams(message, field="hunkId") from None
            except FAILURES as error:
                raise StorageFailed(f"snapshots are not available: {self._explain(error)}") from error

    async def _read(self, selection: Selection) -> Selected:
        if self._buffers.needs_refresh():
            records = await self._worker.run(lambda snapshots: snapshots.journal.of_session(selection.session_id))
            changed = (self._workspace / each.path for each in reversed(records) if each.kind == "change")
            await self._buffers.refresh(selection.session_id, changed)
        unstored = [record for record in self.omissions if selection.covers(record.stamp)]
        unsaved = {self.key(path): text for path, text in self._buffers.unsaved().items()}

        def read(snapshots: Snapshots) -> Selected:
            snapshots.rewriter.recover()
            snapshots.recorder.recover()
            stored = snapshots.journal.of_session(selection.session_id)
            known = set(stored) if unstored else set()
            return Selected.of(selection, stored + [record for record in unstored if record not in known], unsaved)

        return await self._worker.run(read)

    async def _select(self, session_id: str, params: ChangeParams) -> Selected:
        if params.last_turn and params.turn_id is not None:
            raise InvalidParams("lastTurn does not combine with turnId", field="lastTurn")
        agent_id = None if params.session_id == session_id else params.session_id
        selected = await self._read(Selection(session_id, agent_id, params.turn_id))
        return await self._worker.run(partial(selected.narrowed, params, self._workspace))

    async def _undo(self, selected: Selected, attempt: Attempt) -> UndoResult:
        plan = UndoPlan("undo", selected.selection.session_id, attempt.force)
        plan.folders = {record.path for record in selected.of_kind("folder")}
        plan.moves, half_meant = selected.moves()
        for move in half_meant:
            plan.remarks[move.source] = Left(f"it was moved here from {printable(move.destination)}; undo both places")
        await self._worker.run(
            lambda snapshots: snapshots.planner.plan_undo(plan, selected.targets(), selected.session)
        )
        return await self._carry_out(plan, attempt, selected.omissions("note"))

    async def _carry_out(self, plan: UndoPlan, attempt: Attempt, omissions: dict[str, Conflict]) -> UndoResult:
        if attempt.dry_run:
            return evolve(result_of(plan, omissions), dry_run=True)
        if plan.rewrites or plan.moves:
            attempt.on_start()
        await Restoration(self._workspace, self._worker, self._buffers, plan, attempt.undo_id).run()
        result = result_of(plan, omissions)
        if not result.restored:
            return result
        self._on_change(Stamp(plan.session_id, "", 0, plan.session_id), result.restored)
        return evolve(result, undo_id=attempt.undo_id)
