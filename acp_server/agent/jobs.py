"""Work that runs beside the turn. Each piece has a supervisor, so that the turn can leave it behind and go on."""

from collections.abc import Callable, Sequence
from typing import Protocol

import anyio
from attrs import define, field

from acp_server.agent.changes import Watch
from acp_server.agent.guard import Guard
from acp_server.agent.session import Feature, Session
from acp_server.agent.tree import AgentTree
from acp_server.core import ending, wording
from acp_server.core.facts import Owed, Record
from acp_server.protocol.events import JobChanged, Notice
from acp_server.protocol.session import Job, JobState
from acp_server.workspace.processes.output import Output
from acp_server.workspace.processes.standby import Standby
from acp_server.workspace.timeouts import AwakeTimeout

MAX_ENDED_JOBS = 20


class Work(Protocol):
    """A command, or any other call that takes its time."""

    output: Output

    @property
    def is_gone(self) -> bool:
        """Nothing that it started is left."""

    async def wait(self) -> int:
        """Its exit code."""

    async def stop(self) -> None:
        """Returns once all that it started is gone, even in a cancelled scope."""


class Surroundings(Protocol):
    """A command's sandbox."""

    def exited(self) -> None: ...

    def notes(self, output: str) -> list[str]:
        """What the model should know beside this piece of the output."""


@define(eq=False, kw_only=True)
class Running:
    id: str
    text: str
    work: Work
    is_command: bool
    is_background: bool = False
    guards: list[Guard] = field(factory=list)
    watch: Watch | None = None
    surroundings: Surroundings | None = None
    is_job: bool = False
    on_becoming_job: Callable[[], None] = lambda: None
    is_killed: bool = False
    state: JobState = "running"
    exit_code: int | None = None
    ports: list[int] = field(factory=list)
    ended: anyio.Event = field(factory=anyio.Event)

    @property
    def has_ended(self) -> bool:
        return self.state != "running"

    @property
    def job(self) -> Job:
        return Job(
            id=self.id,
            command=self.text,
            state=self.state,
            exit_code=self.exit_code,
            background=self.is_background or None,
            ports=None if self.has_ended else self.ports or None,
        )


class Jobs(Feature):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.by_id: dict[str, Running] = {}
        self.standby = Standby(session.id)
        self.orphans_gone = anyio.Event()
        """Unset while what a dead host left running is being ended."""
        self.orphans_gone.set()

    @property
    def unfinished(self) -> list[Running]:
        return [running for running in self.by_id.values() if not running.has_ended]

    @property
    def owned_by_turn(self) -> list[Running]:
        return [running for running in self.by_id.values() if not running.is_background]

    def next_id(self) -> str:
        # A sub-agent's jobs are listed with its parent's, so their ids must differ.
        suffix = f"x{self.session.id[:6]}" if self.session.parent else ""
        return f"j{self.session.state.job_ids_taken + 1}{suffix}"

    async def run(self, running: Running) -> None:
        self.adopt(running, None)
        await self.attend(running)

    def adopt(self, running: Running, timeout: float | None) -> None:
        """From here on it can be stopped."""
        # A turn may run thousands of commands, and its stop must not have to visit them all.
        for old in [old for old in self.by_id.values() if old.has_ended and not old.is_job][:-MAX_ENDED_JOBS]:
            if old.work.is_gone:
                self._forget(old)
        self.by_id[running.id] = running
        self.session.project.tasks.start_soon(self._supervise, running, timeout)

    def _forget(self, running: Running) -> None:
        self.by_id.pop(running.id, None)
        running.surroundings, running.on_becoming_job = None, lambda: None  # both lead back to it, in a circle

    async def attend(self, running: Running) -> None:
        """Wait for it to end. If it is for the background, or a steer comes first, it goes on as a job."""
        session = self.session
        if not running.is_background:
            await session.until(lambda: running.has_ended or session.must_yield)
        if not running.has_ended:
            running.is_job = True
            running.on_becoming_job()
            session.record(JobChanged(job=running.job))

    async def _supervise(self, running: Running, timeout: float | None) -> None:
        try:
            await self._see_to_its_end(running, timeout)
        finally:  # if the host's tasks are cancelled, a stop that is under way would wait for ever
            running.ended.set()

    async def _see_to_its_end(self, running: Running, timeout: float | None) -> None:
        session = self.session
        with AwakeTimeout(timeout) as timer:
            await running.work.wait()
        if timer.has_expired or running.is_background:
            await running.work.stop()
        exit_code = await running.work.wait()
        if running.surroundings:
            running.surroundings.exited()
        self.unwatch(running)
        try:
            records = await self._breaches(running)
        except OSError as error:
            records = [Notice(level="warning", text=f"Protected files could not be checked after a command: {error}")]
        running.exit_code, running.guards = exit_code, []
        running.state = "timedOut" if timer.has_expired else "killed" if running.is_killed else "exited"
        session.record(*records, *(ending.job_ended(session.say, running.job) if running.is_job else []))
        if exit_code and running.is_command and not running.is_killed:
            AgentTree.of(session).fire(session, lambda when: when.command_failed, "inherited_failure")
        running.ended.set()
        session.wake()
        if not session.turn:
            session.project.on_rest()

    def unwatch(self, running: Running) -> None:
        """From here on, what changes in the checkout is not this command's doing."""
        if running.watch:
            self.session.project.footing.check()  # in a workspace that was replaced, every file would seem its work
            self.session.checkout.changes.after_command(running.watch)
            running.watch = None

    async def _breaches(self, running: Running) -> list[Record]:
        session = self.session
        changed: set[str] = set()
        for guard in running.guards:
            changed.update(await guard.breached(session.checkout.root, AgentTree.of(session).protections(session)))
        if not changed:
            return []
        paths_text = wording.quoted(sorted(changed))
        told = session.say("protected_changed", job=running.id, paths=paths_text)
        shown = f"Protected files changed while `{wording.one_line(running.text)}` ran: {paths_text}"
        return [Notice(level="warning", text=shown), Owed(key=f"breach:{running.id}", text=told, urgency="answer")]

    async def stop(self, doomed: Sequence[Running]) -> None:
        for running in doomed:
            running.is_killed |= not running.has_ended
        for running in sorted(doomed, key=lambda running: running.has_ended):
            await running.work.stop()
            await running.ended.wait()
        for running in doomed:
            if not running.is_job and not any(item.job_id == running.id for item in self.session.state.items.values()):
                self._forget(running)
        for running in [job for job in self.by_id.values() if job.is_job and job.has_ended][:-MAX_ENDED_JOBS]:
            if running.is_background or running in doomed:
                del self.by_id[running.id]
