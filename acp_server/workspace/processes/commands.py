"""A shell command: its surroundings, its output and its end."""

import asyncio
import codecs
import errno
import fcntl
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import anyio

from acp_server.workspace.processes import launcher
from acp_server.workspace.processes.command_output import CommandOutput
from acp_server.workspace.processes.descendants import Family, end_orphans
from acp_server.workspace.processes.output import Output, Throttle
from acp_server.workspace.processes.standby import Blueprint, Standby, is_repeatable
from acp_server.workspace.sandbox.backend import Confinement, confined
from acp_server.workspace.sandbox.confinement import Sandboxed

__all__ = ["ShellCommand", "end_orphans"]

# What a pipe usually holds. A pass of the event loop reads one piece, so that a steer never waits for more.
_PIECE_BYTES = 1 << 16
# A pipe that has been found full is widened, so that the command can write one piece while another is read.
_WIDE_PIPE_BYTES = 1 << 17
# A command may widen it further itself.
_WIDEST_PIPE_BYTES = 1 << 20
_KILLED = 137

# Nobody can answer a prompt, page through output or close an editor.
_UNATTENDED = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GH_PAGER": "cat",
    "MANPAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "true",  # keeps the prepared message, so that `git rebase --continue` works
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",
}


def _shell() -> tuple[str, ...]:
    # Under `ssh HOST acp serve`, bash would otherwise read .bashrc.
    return (bash, "--norc") if (bash := launcher.find_again("bash")) else ("/bin/sh",)


class ShellCommand:
    """Lives on the main thread's event loop, which takes over SIGCHLD at the first start."""

    def __init__(self, on_output: Callable[[str], None], kept_in: Path | None = None) -> None:
        self._rendered = CommandOutput(kept_in)
        self.output: Output = self._rendered
        self.is_gone = False
        self._stream = Throttle(on_output)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._loop = asyncio.get_running_loop()
        self._family: Family | None = None
        self._pipe: int | None = None
        self._is_pipe_wide = False
        self._afterwards = ExitStack()
        self._exited = asyncio.Event()
        self._exit_code = _KILLED

    def start(
        self,
        command: str,
        *,
        cwd: Path,
        env: Mapping[str, str],
        owner: str,
        job_id: str,
        confinement: Confinement | None,
        standby: Standby | None = None,
    ) -> None:
        """Run `command` with no stdin or terminal, stderr merged into stdout. Raises OSError if it cannot start."""
        shell, env = _shell(), {**env, **_UNATTENDED, "PWD": str(cwd)}
        launch = Sandboxed(argv := [*shell, "-c", "--", command], env)
        with ExitStack() as always, ExitStack() as on_failure:
            on_failure.callback(self._release)
            try:
                if confinement is not None:
                    launch = self._afterwards.enter_context(confined(argv, env, confinement))
                waiting = None
                if standby and confinement and is_repeatable(confinement, launch, shell, env):
                    blueprint = Blueprint(launch.argv[: -len(argv)], shell, launch, confinement)
                    self._afterwards.callback(self._prepare_next, standby, blueprint, cwd)
                    waiting = standby.run(blueprint, command)
                else:
                    always.callback(launch.close_descriptors)
                if waiting:
                    self._family, self._pipe = waiting.family, waiting.output
                    self._family.on_exit, self._family.on_gone = self._on_exit, self._release
                else:
                    self._pipe, writer = os.pipe()
                    always.callback(os.close, writer)
                    os.set_blocking(self._pipe, False)
                    self._family = Family(
                        launch.argv,
                        cwd=cwd,
                        env=launch.env,
                        owner=owner,
                        name=job_id,
                        output=writer,
                        descriptors=launch.descriptors,
                        on_exit=self._on_exit,
                        on_gone=self._release,
                    )
            except ValueError as error:
                raise OSError(errno.EINVAL, f"the command or its environment is not valid: {error}") from error
            self._loop.add_reader(self._pipe, self._read, _PIECE_BYTES)
            on_failure.pop_all()

    def _prepare_next(self, standby: Standby, blueprint: Blueprint, cwd: Path) -> None:
        if self._exited.is_set() and self._exit_code != _KILLED:  # a stop must not wait for it
            standby.prepare(blueprint, cwd)

    def when_gone(self, callback: Callable[[], object]) -> None:
        """It is called once nothing of the command is left, also if that never starts."""
        self._afterwards.callback(callback)

    def pids(self) -> list[int]:
        return self._family.pids() if self._family else []

    async def wait(self) -> int:
        """The shell's exit code (128+n for a signal), once its output is read. Its descendants may live on."""
        await self._exited.wait()
        return self._exit_code

    async def stop(self) -> None:
        """Kill the command and all its descendants, and return once they are gone, even in a cancelled scope."""
        if self._family:
            with anyio.CancelScope(shield=True):
                await self._family.end()
        self._release()
        self._exited.set()

    def _read(self, most: int = _WIDEST_PIPE_BYTES) -> None:
        with suppress(BlockingIOError):
            while self._pipe is not None and most > 0:
                if not (data := os.read(self._pipe, _PIECE_BYTES)):
                    self._close_pipe()
                    return
                self._record(self._decoder.decode(data))
                if len(data) < _PIECE_BYTES:
                    return
                self._widen_pipe()
                most -= len(data)

    def _widen_pipe(self) -> None:
        if sys.platform == "linux" and self._pipe is not None and not self._is_pipe_wide:
            self._is_pipe_wide = True
            with suppress(OSError):  # the user's pipes have used up their quota
                fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, _WIDE_PIPE_BYTES)

    def _record(self, text: str) -> None:
        self.output.add(text)
        self._stream.add(text)

    def _on_exit(self, code: int) -> None:
        self._exit_code = code
        self._exited.set()
        self._read()
        self._rendered.finish()  # the pipe may close later, and a second reader cannot ask for the last lines
        self._stream.flush()

    def _close_pipe(self) -> None:
        if self._pipe is not None:
            self._loop.remove_reader(self._pipe)
            os.close(self._pipe)
            self._pipe = None
            self._record(self._decoder.decode(b"", final=True))
            self._rendered.finish()
            self._stream.flush()

    def _release(self) -> None:
        self.is_gone = True
        self._afterwards.close()
        self._read()
        self._close_pipe()
