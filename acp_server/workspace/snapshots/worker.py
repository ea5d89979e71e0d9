"""The thread on which snapshots run, in the order in which work was handed in."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

from acp_server.records import frozen
from acp_server.workspace.snapshots.borrowing import Borrowing
from acp_server.workspace.snapshots.capacity import Capacity
from acp_server.workspace.snapshots.database import FILE_NAME, LOANS_NAME, Database
from acp_server.workspace.snapshots.fixes import FixFinder
from acp_server.workspace.snapshots.journal import Journal
from acp_server.workspace.snapshots.planner import Planner
from acp_server.workspace.snapshots.presence import Presence
from acp_server.workspace.snapshots.recorder import Recorder
from acp_server.workspace.snapshots.reviewer import Reviewer
from acp_server.workspace.snapshots.rewriter import Rewriter

BRIEF_SECONDS = 0.0015
PUT_OFF_SECONDS = 0.001

T = TypeVar("T")


@frozen
class Snapshots:
    database: Database
    journal: Journal
    recorder: Recorder
    borrowing: Borrowing
    reviewer: Reviewer
    planner: Planner
    rewriter: Rewriter
    capacity: Capacity
    fixes: FixFinder


class Worker:
    """Opens the database with its first job, and with each further one until that works."""

    def __init__(self, workspace: Path, folder: Path, hidden: Sequence[Path]) -> None:
        self._workspace = workspace
        self.folder = folder
        self._hidden = hidden
        self._thread = ThreadPoolExecutor(1, "acp-snapshots")
        self._snapshots: Snapshots | None = None
        self._opened = ExitStack()
        self._latest: Future[Any] | None = None
        self._put_off: tuple[Callable[[], object], asyncio.TimerHandle] | None = None

    @property
    def idle_recorder(self) -> Recorder | None:
        """The event loop may use it while the thread has no job."""
        return self._snapshots.recorder if self._snapshots and self._is_free and not self._put_off else None

    @property
    def _is_free(self) -> bool:
        return self._latest is None or self._latest.done()

    def put_off(self, hand_in: Callable[[], object]) -> None:
        """It is called in a moment, or before other work is handed in."""
        self.catch_up()
        self._put_off = hand_in, asyncio.get_running_loop().call_later(PUT_OFF_SECONDS, self.catch_up)

    def catch_up(self) -> None:
        if self._put_off:
            (hand_in, timer), self._put_off = self._put_off, None
            timer.cancel()
            hand_in()

    def run(self, job: Callable[[Snapshots], T]) -> asyncio.Future[T]:
        return asyncio.wrap_future(self._submit(job))

    def run_brief(self, job: Callable[[Snapshots], T]) -> asyncio.Future[T]:
        """The event loop waits a moment for it: side by side, the two would keep taking the GIL from each other."""
        self.catch_up()
        is_free, work = self._is_free, self._submit(job)
        with suppress(Exception):  # If it failed or goes on, the future says so.
            result = work.result(BRIEF_SECONDS if is_free else 0)
            (done := asyncio.Future[T]()).set_result(result)
            return done
        return asyncio.wrap_future(work)

    def _submit(self, job: Callable[[Snapshots], T]) -> Future[T]:
        return self._hand_in(lambda: job(self._snapshots or self._open()))

    def _hand_in(self, work: Callable[[], T]) -> Future[T]:
        self.catch_up()
        self._latest = done = self._thread.submit(work)
        return done

    async def discard(self) -> None:
        """Remove the store. The next job makes a new one."""

        def discard() -> None:
            import shutil  # It brings three compressors along, which a start need not load.

            self._snapshots = None
            self._opened.close()
            for file in self.folder.glob(FILE_NAME + "*"):
                file.unlink(missing_ok=True)
            shutil.rmtree(self.folder / LOANS_NAME, ignore_errors=True)

        await asyncio.wrap_future(self._hand_in(discard))

    async def aclose(self) -> None:
        closed = self._hand_in(lambda: self._opened.close())
        self._thread.shutdown(wait=False)
        await asyncio.wrap_future(closed)

    def _open(self) -> Snapshots:
        workspace = self._workspace
        with ExitStack() as stack:
            database = Database(self.folder)
            stack.callback(database.close)
            with database.transaction():
                presence = Presence(self.folder)
                stack.callback(presence.close)
                presence.clear_dead(but={host for (host,) in database.execute("SELECT host FROM commands")})
            borrowing = Borrowing(workspace, self.folder, database)
            recorder = Recorder(workspace, self.folder, self._hidden, database, presence, borrowing)
            stack.callback(recorder.close)
            reviewer = Reviewer(workspace, database)
            planner = Planner(workspace, database, reviewer)
            rewriter = Rewriter(workspace, database, presence, recorder)
            rewriter.recover()
            self._opened = stack.pop_all()
        fixes = FixFinder(workspace, database, recorder)
        capacity = Capacity(database, borrowing.give_back_loans)
        self._snapshots = Snapshots(
            database, Journal(database), recorder, borrowing, reviewer, planner, rewriter, capacity, fixes
        )
        return self._snapshots
