"""Starts a process so that all its descendants can be found and ended, however they detach themselves.

On Linux the host adopts orphans, so whatever a command left is a child of ours or below one, and finding it costs the
same however many processes the machine has. Elsewhere, and after a crash, we search all processes.
"""

import asyncio
import contextlib
import ctypes
import functools
import itertools
import logging
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import anyio

from acp_server.workspace import fence
from acp_server.workspace.processes import search
from acp_server.workspace.processes.search import PATIENCE, VARIABLE

log = logging.getLogger(__name__)

_PR_SET_CHILD_SUBREAPER = 36
# Linux has ignored this limit since 2.4, so it can carry a mark. Every descendant inherits it, and unlike the
# environment it outlasts `env -i`, a daemon's rewriting of its title, and death.
_RLIMIT_LOCKS = 10
_MARKS_PER_HOST = 1 << 32
HOST_MARK = os.urandom(4).hex()
_serials = itertools.count()

waiting: set["Family"] = set()
"""Those that were started ahead, and have no command yet."""


class Family:
    """One process, in a session of its own, and everything that it starts.

    `on_exit` gets that process's exit code. `on_gone` follows once no member is left.
    With `orders` for its stdin, it runs a command later, and only then has anything to say on stderr.
    """

    def __init__(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        owner: str,
        name: str,
        output: int,
        orders: int | None = None,
        descriptors: Sequence[int],
        on_exit: Callable[[int], None],
        on_gone: Callable[[], None],
    ) -> None:
        self._living = _families_on(asyncio.get_running_loop())
        self.on_exit, self.on_gone = on_exit, on_gone
        self._label = f"{owner}:{HOST_MARK}:{name}"
        self._mark = os.getpid() * _MARKS_PER_HOST + next(_serials)
        # Members found below a marked one may bear another mark: the command may be a host like this one.
        self._killed: set[int] = set()
        self._changed = asyncio.Event()
        with _marking(self._mark) if _adopts_orphans() else contextlib.nullcontext():
            fence.require()
            self._leader = subprocess.Popen(
                argv,
                cwd=cwd,
                env={**env, VARIABLE: self._label},
                stdin=subprocess.DEVNULL if orders is None else orders,
                stdout=output,
                stderr=output if orders is None else subprocess.DEVNULL,
                pass_fds=descriptors,
                start_new_session=True,
            )
        self._living.add(self)
        self._lifeline = None if _adopts_orphans() else search.Lifeline(self._leader.pid)

    @property
    def leader(self) -> int:
        return self._leader.pid

    @property
    def is_gone(self) -> bool:
        return self not in self._living

    async def end(self) -> None:
        """Kill every member, and return once they are gone."""
        with anyio.move_on_after(PATIENCE) as patience:
            await (self._end_adopted() if _adopts_orphans() else self._end_by_search())
        if patience.cancelled_caught:
            log.warning("A process of command %s cannot be ended", self._label)

    def pids(self) -> list[int]:
        if self not in self._living:
            return []
        if _adopts_orphans():
            return [pid for member in self._members(_marked_children()) for pid in _tree(member)]
        return search.in_session(session) if (session := self._session) else []

    def reap(self, children: Mapping[int, int]) -> bool:
        """Collect the dead members among our `children` (each with its mark). Returns whether there were any."""
        adopted = [pid for pid in self._members(children) if pid != self._leader.pid or self._has_exited()]
        dead = [pid for pid in adopted if os.waitpid(pid, os.WNOHANG)[0]]
        self._killed.difference_update(dead)
        if not self._has_exited() and (code := self._leader.poll()) is not None:
            dead.append(self._leader.pid)
            if self._lifeline and not search.in_session(self._leader.pid):
                self._cut_lifeline()
            self.on_exit(code if code >= 0 else 128 - code)
        elif self._has_exited() and not adopted and _adopts_orphans():
            self._forget()
        if dead:
            self._changed.set()
        return bool(dead)

    async def _end_adopted(self) -> None:
        # What a dying member forks becomes our child, for the next round.
        while self in self._living:
            for member in self._members(_marked_children()):
                # Parents come first, so that no shell sees its child die and goes on to its next line.
                for pid in _tree(member):
                    self._killed.add(pid)
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.kill(pid, signal.SIGKILL)
            self._changed.clear()
            await self._changed.wait()

    async def _end_by_search(self) -> None:
        if self not in self._living:
            return
        await anyio.to_thread.run_sync(search.end_all, self._label.__eq__, self._session)
        while not self._has_exited():
            self._changed.clear()
            await self._changed.wait()
        self._forget()

    @property
    def _session(self) -> int | None:
        """The leader's id, unless its session is known to have ended: the number may then be another's."""
        if self._lifeline and self._has_exited():
            with contextlib.suppress(ProcessLookupError):
                os.getsid(self._leader.pid)
                self._cut_lifeline()
        return self._leader.pid if self._lifeline else None

    def _cut_lifeline(self) -> None:
        if self._lifeline:
            self._lifeline.cut()
            self._lifeline = None

    def _members(self, children: Mapping[int, int]) -> list[int]:
        leader = None if self._has_exited() else self._leader.pid
        return [pid for pid, mark in children.items() if mark == self._mark or pid == leader or pid in self._killed]

    def _has_exited(self) -> bool:
        return self._leader.returncode is not None

    def _forget(self) -> None:
        self._living.discard(self)
        self._cut_lifeline()
        self._changed.set()
        self.on_gone()
        self.on_exit, self.on_gone = lambda _: None, lambda: None  # they lead to its owner, in a circle


@functools.lru_cache(maxsize=1)
def _families_on(loop: asyncio.AbstractEventLoop) -> set[Family]:
    """The families that have members left. Only those are ever reaped, never a child that other code started."""
    families: set[Family] = set()

    def reap() -> None:
        # A death hands us the dead one's children, so look again after each.
        again = bool(families)
        while again:
            children = _marked_children() if _adopts_orphans() else {}
            again = False
            for family in list(families):
                again |= family.reap(children)

    loop.add_signal_handler(signal.SIGCHLD, reap)
    return families


async def end_orphans(owner: str) -> None:
    """End what the commands of `owner` left behind under a host that has died.

    They are known by a variable, so this misses a process that has both cleared its environment and lost its parent.
    """
    await anyio.to_thread.run_sync(
        search.end_all, lambda label: label.startswith(f"{owner}:") and not label.startswith(f"{owner}:{HOST_MARK}:")
    )


@functools.cache
def _adopts_orphans() -> bool:
    """Have orphaned descendants become our children and not init's, if we can then tell whose they are."""
    return (
        sys.platform == "linux"
        and os.path.exists("/proc/thread-self/children")
        and resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY
        and ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    )


@contextlib.contextmanager
def _marking(mark: int) -> Iterator[None]:
    before = resource.getrlimit(_RLIMIT_LOCKS)
    resource.setrlimit(_RLIMIT_LOCKS, (mark, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(_RLIMIT_LOCKS, before)


def _mark_of(pid: int) -> int:
    try:
        return resource.prlimit(pid, _RLIMIT_LOCKS)[0]
    except (ProcessLookupError, PermissionError):
        return resource.RLIM_INFINITY


def _marked_children() -> dict[int, int]:
    """The main thread's children: orphans go to it. A child of a worker thread may bear a mark by accident."""
    return {pid: _mark_of(pid) for pid in _children(os.getpid(), os.getpid())}


def _children(pid: int, thread: int) -> list[int]:
    try:
        with open(f"/proc/{pid}/task/{thread}/children", "rb", buffering=0) as listing:
            return [int(child) for child in listing.read().split()]
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return []


def _tree(root: int) -> list[int]:
    """`root` and the processes below it, parents first."""
    found = [root]
    for pid in found:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                found.extend(_children(pid, int(thread)))
    return found
