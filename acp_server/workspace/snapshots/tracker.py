"""The event loop's side of recording. Nothing here fails a turn: what cannot be recorded becomes an omission."""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from attrs import Factory, field

from acp_server.records import frozen
from acp_server.workspace.snapshots.database import FAILURES, explain, verify
from acp_server.workspace.snapshots.fixes import Authors, Fix, Trace
from acp_server.workspace.snapshots.journal import WHOLE_WORKSPACE, Record, Stamp, key_of
from acp_server.workspace.snapshots.scanner import Progress
from acp_server.workspace.snapshots.version import Version, printable
from acp_server.workspace.snapshots.worker import Snapshots, Worker

OnChange = Callable[[Stamp, list[str]], None]

# Up to these sizes, a store is checked for damage with the baseline. In a larger one it is found when it is met.
_CHECK_STRUCTURE_BYTES = 32 * 2**20
_CHECK_CONTENTS_BYTES = 2 * 2**20
_EDIT_WAIT_SECONDS = 0.02
# Most commands have ended by then, and are spared the cost of being followed.
_BRIEF_COMMAND_SECONDS = 0.03
# Between two slices of the copy, so that another host gets the store's lock.
_COPY_PAUSE_SECONDS = 0.002

log = logging.getLogger(__name__)


@frozen
class Watch:
    """One running command."""

    stamp: Stamp
    id: str = Factory(lambda: os.urandom(16).hex())
    changed: asyncio.Future[None] = field(factory=asyncio.Future, eq=False)
    """Done once it has ended and what it changed is announced, and never if that is nothing."""


class Tracker:
    def __init__(self, workspace: Path, worker: Worker, on_change: OnChange) -> None:
        self._workspace = workspace
        self._worker = worker
        self._on_change = on_change
        self._baseline: asyncio.Task[str | None] | None = None
        self._copy: asyncio.Task[None] | None = None
        self.progress: Progress | None = None
        """Of the baseline, while commands must wait for it."""
        self._watches: set[Watch] = set()
        self._reported: set[asyncio.Future[list[str]]] = set()
        self._closed = False
        self._damage: str | None = None
        self.on_warning: Callable[[str, str], None] = lambda session_id, text: None
        # Also kept here, since the disk that failed may not take them either.
        self.omissions: set[Record] = set()

    def warm(self) -> None:
        """Start on the baseline, once. Not before a reply has begun, so that it does not slow the first request."""
        self._baseline = self._baseline or asyncio.create_task(self._build_baseline())

    def allow_retry(self) -> None:
        """At the start of a turn: let a baseline that failed be tried again, or catch up with what git tracks."""
        if self._baseline and self._baseline.done():
            if self._baseline.result():
                self._baseline = None
            else:
                self._in_background(lambda snapshots: snapshots.recorder.refresh_tracked())

    async def before_command(self, stamp: Stamp, command: str = "") -> Watch:
        """What changed up to now is the user's. `command` is its text."""
        self.warm()
        assert self._baseline
        watch = Watch(stamp)
        if failure := self._baseline.result() if self._baseline.done() else await asyncio.shield(self._baseline):
            self._omit(stamp, WHOLE_WORKSPACE, failure)
            return watch

        def begin(snapshots: Snapshots) -> bool:
            snapshots.recorder.begin(watch.id, stamp, command)
            return snapshots.borrowing.has_loans

        try:
            if await self._worker.run_brief(begin):
                self._start_copy()
            self._watches.add(watch)
        except Exception as error:
            self._omit(stamp, WHOLE_WORKSPACE, self._explain(error))
        except asyncio.CancelledError:
            self._in_background(lambda snapshots: snapshots.recorder.abandon(watch.id))
            raise
        return watch

    def command_started(self, watch: Watch, *, background: bool) -> None:
        """It is a child of this process. What changes while it is idle, or in the `background`, may be the user's."""

        def note() -> None:
            if watch in self._watches:
                self._in_background(lambda snapshots: snapshots.recorder.note_start(watch.id, is_job=background))

        if background:
            note()
        else:
            asyncio.get_running_loop().call_later(_BRIEF_COMMAND_SECONDS, note)

    def after_command(self, watch: Watch) -> None:
        """What changed meanwhile is the agent's."""
        if watch not in self._watches:
            return
        self._watches.remove(watch)
        is_quiet = bool((recorder := self._worker.idle_recorder) and recorder.end_if_quiet(watch.id))

        def end(snapshots: Snapshots) -> list[str]:
            return snapshots.recorder.end(watch.id, was_quiet=is_quiet)

        if is_quiet:  # Only the books are left to close, so the next request to the model goes first.
            self._worker.put_off(lambda: self._report(watch.stamp, WHOLE_WORKSPACE, end, watch))
        else:
            self._report(watch.stamp, WHOLE_WORKSPACE, end, watch)

    def abandon_commands(self, cause: str) -> None:
        """What lies at the workspace's path says nothing about what the running commands did."""

        def abandon(watch: Watch) -> None:
            self._omit(watch.stamp, WHOLE_WORKSPACE, cause)
            self._in_background(lambda snapshots: snapshots.recorder.abandon(watch.id))

        while self._watches:
            abandon(self._watches.pop())

    async def record_edit(self, stamp: Stamp, path: Path, before: bytes | None, after: bytes, in_buffer: bool) -> None:
        """Call it just after a file tool wrote. A buffer's text comes as UTF-8."""
        key = self.key(path)

        def record(snapshots: Snapshots) -> list[str]:
            snapshots.recorder.record_edit(stamp, key, before, after, in_buffer)
            return [key]

        if before != after:
            # An edit cannot be cut by a steer, so it does not wait out another command's long sweep.
            await asyncio.wait([self._report(stamp, key, record)], timeout=_EDIT_WAIT_SECONDS)

    async def record_swap(self, stamp: Stamp, path: Path, old: Version | None, new: Version | None) -> None:
        """The same, for a file or a link that it has made, removed or exchanged on the disk."""
        key = self.key(path)

        def record(snapshots: Snapshots) -> list[str]:
            snapshots.recorder.record_write(stamp, key, old, new, in_buffer=False)
            return [key]

        await asyncio.wait([self._report(stamp, key, record)], timeout=_EDIT_WAIT_SECONDS)

    def user_saved(self, path: Path) -> None:
        """An editor saved this file, so a command that is running is not taken for its author."""
        if self._watches:
            self._in_background(lambda snapshots: snapshots.recorder.note_save(self.key(path)))

    async def find_fix(
        self, path: str, trace: Trace | None, authors: Authors, unsaved: str | None, since: float
    ) -> Fix:
        return await self._worker.run(lambda snapshots: snapshots.fixes.look(path, trace, authors, unsaved, since))

    async def is_as_found(self, path: str, fix: Fix) -> bool:
        return await self._worker.run(lambda snapshots: snapshots.fixes.mark(path, fix.mark[1])) == fix.mark

    async def before_users_command(self, job_id: str) -> None:
        if not self._closed:
            with suppress(*FAILURES):
                await self._worker.run(lambda snapshots: snapshots.recorder.note_users_command(job_id, runs=True))

    def after_users_command(self, job_id: str) -> None:
        self._in_background(lambda snapshots: snapshots.recorder.note_users_command(job_id, runs=False))

    async def settled(self, patience: float | None = None) -> None:
        """All that was reported so far is recorded and announced."""
        self._worker.catch_up()
        if self._reported:
            await asyncio.wait(self._reported, timeout=patience)

    async def aclose(self) -> None:
        if self._closed:
            return
        for task in filter(None, (self._baseline, self._copy)):
            task.cancel()
        for watch in list(self._watches):
            self.after_command(watch)
        await self.settled()
        self._closed = True
        await self._worker.aclose()

    def key(self, path: Path) -> str:
        return key_of(self._workspace, path)

    async def _build_baseline(self) -> str | None:
        """Why there is none, if so."""

        def check(snapshots: Snapshots) -> None:
            if (size := snapshots.database.size) <= _CHECK_STRUCTURE_BYTES:
                verify(self._worker.folder, contents=size <= _CHECK_CONTENTS_BYTES)

        self.progress = Progress()
        try:
            await self._worker.run(check)
            self._damage = None
        except Exception as error:  # What is left of it may still serve.
            self._damage = self._explain(error)
        try:
            while progress := await self._worker.run(lambda snapshots: snapshots.recorder.advance_baseline()):
                self.progress = progress
            if await self._worker.run(lambda snapshots: snapshots.borrowing.has_loans):
                self._start_copy()
        except Exception as error:
            self._damage = None
            return self._explain(error)
        finally:
            self.progress = None
        return None

    def _start_copy(self) -> None:
        if self._copy is None or self._copy.done():
            self._copy = asyncio.create_task(self._copy_borrowed())

    async def _copy_borrowed(self) -> None:
        """If it fails, the files stay borrowed, and the next command starts it again."""
        try:
            while True:
                await asyncio.sleep(_COPY_PAUSE_SECONDS)
                if await self._worker.run(lambda snapshots: snapshots.borrowing.advance_copy()):
                    return
        except Exception as error:
            log.info("snapshots: %s", error)

    def _explain(self, error: Exception) -> str:
        return explain(error, self._worker.folder)

    def _report(
        self, stamp: Stamp, path: str, job: Callable[[Snapshots], list[str]], watch: Watch | None = None
    ) -> asyncio.Future[list[str]]:
        def announce(done: asyncio.Future[list[str]]) -> None:
            self._reported.remove(done)
            try:
                paths = done.result()
            except Exception as error:
                self._omit(stamp, path, self._explain(error))
                paths = [] if path == WHOLE_WORKSPACE else [path]
            else:
                if self._damage:
                    self.on_warning(stamp.session_id, f"Some changes may not be undoable: {self._damage}.")
            if paths:
                self._on_change(stamp, [printable(changed) for changed in paths])
                if watch:
                    watch.changed.set_result(None)

        def record(snapshots: Snapshots) -> list[str]:
            paths = job(snapshots)
            if paths:
                with suppress(*FAILURES):  # The change is recorded all the same.
                    snapshots.capacity.trim_if_due()
            return paths

        future = self._worker.run_brief(record)
        self._reported.add(future)
        future.add_done_callback(announce)
        return future

    def _omit(self, stamp: Stamp, path: str, cause: str) -> None:
        what = "what commands changed" if path == WHOLE_WORKSPACE else "an edit"
        record = Record("omitted", path, stamp, detail=f"{what} was not recorded: {cause}")
        log.warning("%s: %s", path, record.detail)
        self.omissions.add(record)
        self.on_warning(stamp.session_id, f"Changes are not being recorded, so they cannot be undone: {cause}.")
        self._in_background(lambda snapshots: snapshots.journal.append(record))

    def _in_background(self, job: Callable[[Snapshots], object]) -> None:
        def note_failure(done: asyncio.Future[object]) -> None:
            if error := done.exception():
                log.info("snapshots: %s", error)

        if not self._closed:
            self._worker.run(job).add_done_callback(note_failure)
