"""What a sandboxed command may touch, in terms that suit any sandbox."""

import enum
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

from attrs import Factory, define

from acp_server.records import frozen
from acp_server.workspace.files.disk import real
from acp_server.workspace.sandbox.loopback import Loopback
from acp_server.workspace.sandbox.repository import GitAccess, git_access, git_folders

# To make a path costs more than to look at its file, and each command needs the same ones.
_path = lru_cache(maxsize=64)(Path)


@frozen(kw_only=True)
class Confinement:
    """The workspace, and the paths that may or may not be written, are real paths, and are never resolved again."""

    workspace: Path
    writable: bool
    """False for the `readOnly` mode: nothing can be written."""
    network: bool = False
    loopback: Loopback | None = None
    """What it shares with other commands, unless it has the network. With none, it has one of its own."""
    hosts: tuple[str, ...] = ()
    """Without `network`, all that it reaches, through our proxy. Each is `name` (ports 80 and 443) or `name:port`."""
    git: bool = False
    """It may write the repository's data, but not its hooks or config."""
    extra_writable: tuple[Path, ...] = ()
    """Approved paths. They can lift the guard on what later runs code, but no protection and nothing hidden."""
    protected: tuple[Path, ...] = ()
    """Existing files and folders that are read-only, and whose parents cannot be moved."""
    only_folders: tuple[Path, ...] | None = None
    """If given, these and `only_files` are all that can be written in the workspace. A missing folder is made."""
    only_files: tuple[Path, ...] = ()
    hidden: tuple[Path, ...]
    """Our config, state and socket folders. The user's runtime sockets are added."""
    scratch: Path
    """A folder of ours for the sandbox's temporary files and caches. It may lie under a hidden one."""
    readable: tuple[Path, ...] = ()
    """Folders of ours that show, read-only, although they lie under a hidden one."""

    @cached_property
    def temporary(self) -> Path:
        return temporary_in(self.scratch)

    @cached_property
    def cache(self) -> Path:
        return real(self.scratch) / "cache"


@define
class Sandboxed:
    """How to start the sandbox."""

    argv: list[str]
    env: dict[str, str]
    descriptors: list[int] = Factory(list)
    """For the process to inherit. Ours may be closed once it has started."""

    def close_descriptors(self) -> None:
        while self.descriptors:
            os.close(self.descriptors.pop())


class Reach(enum.Enum):
    WRITE = enum.auto()
    READ = enum.auto()
    NONE = enum.auto()


class Layout:
    """Access by real path. The nearest rule at or above a path decides; with none, it can be read."""

    def __init__(
        self, confinement: Confinement, guarded: Iterable[Path], own_code: Sequence[Path], sockets: Iterable[Path]
    ) -> None:
        workspace = confinement.workspace
        own = Reach.WRITE if confinement.writable else Reach.READ
        hidden = [real(path) for path in (*confinement.hidden, *sockets)]
        protected = [path for path in confinement.protected if os.path.exists(path)]
        self.rules = {workspace: own, confinement.cache: own}
        self.rules.update(dict.fromkeys(hidden, Reach.NONE))
        self.rules.update(dict.fromkeys(confinement.readable, Reach.READ))
        self.pinned: set[Path] = set()
        """Folders that can be written, but neither renamed nor removed. Nor can any path that has a rule."""
        self.repository, self.git = git_folders(workspace), GitAccess()
        if not confinement.writable:
            return
        approved = confinement.extra_writable
        self.git = git_access(workspace, self.repository, approved, is_granted=confinement.git)
        for path in (*map(real, guarded), *own_code):
            if path not in approved:
                self._make_read_only(path)
        self._open_git()
        for path in approved:
            # Git replaces a file by renaming another over it, which a rule of its own would prevent.
            is_open = path.parent in self.git.folders and self.access(path) is Reach.WRITE
            if self.access(path) is not Reach.NONE and not is_open:
                self.rules[path] = Reach.WRITE
        for path in self.repository:  # an approved folder above them does not lift their guard
            if path not in self.rules and not any(each in approved for each in self.repository):
                self._make_read_only(path)
        for path in self.rules.keys() & {*approved, *self.git.folders, workspace}:
            if any(path.is_relative_to(above) for above in protected):
                self._make_read_only(path)
        for path in protected:
            self._make_read_only(path)
        if confinement.only_folders is not None:
            self._narrow(confinement, {*confinement.only_folders, *filter(os.path.isfile, confinement.only_files)})
            protected.append(workspace)
        self._pin_parents([*protected, *hidden, *own_code])

    def access(self, path: Path) -> Reach:
        while (found := self.rules.get(path)) is None and path.name:
            path = path.parent
        return found or Reach.READ

    def outermost_first(self) -> list[tuple[Path, Reach]]:
        return sorted(self.rules.items(), key=lambda rule: len(rule[0].parts))

    def _narrow(self, confinement: Confinement, opened: set[Path]) -> None:
        """It only takes rights away. What a commit needs stays as it was approved."""
        writable = [path for path in opened if self.access(path) is Reach.WRITE]
        kept = {*opened, *self.git.folders, confinement.cache}
        for path in self.rules:
            is_in_workspace = path.is_relative_to(confinement.workspace) and path not in kept
            if is_in_workspace and opened.isdisjoint(path.parents):
                self._make_read_only(path)
        for path in sorted(writable):
            if self.access(path) is not Reach.WRITE:
                self.rules[path] = Reach.WRITE

    def _open_git(self) -> None:
        closed = [real(path) for path in self.git.closed if os.path.exists(path)]
        for path in sorted((*self.git.folders, *closed), key=lambda path: len(path.parts)):
            if path not in self.git.folders:
                self._make_read_only(path)
            elif self.access(path) is not Reach.NONE:
                self.rules[path] = Reach.WRITE

    def _make_read_only(self, path: Path) -> None:
        if self.access(path) is Reach.WRITE:
            self.rules[path] = Reach.READ

    def _pin_parents(self, paths: Iterable[Path]) -> None:
        writable = tuple(str(path) for path, access in self.rules.items() if access is Reach.WRITE)
        folders = {path.parent for path in paths if str(path).startswith(writable)}
        parents = folders.union(*(folder.parents for folder in folders))
        self.pinned = {parent for parent in parents - self.rules.keys() if self.access(parent) is Reach.WRITE}


def temporary_in(scratch: Path) -> Path:
    return real(scratch) / "tmp"


def home_of(env: Mapping[str, str]) -> Path:
    return _path(env.get("HOME") or str(Path.home()))


def runtime_folders(env: Mapping[str, str] = os.environ) -> list[Path]:
    """Where the user keeps sockets that would run a program outside the sandbox. Some are single sockets.

    Those that the host's environment names count as well as those of `env`.
    """
    found = dict.fromkeys(path for each in (env, os.environ) for path in _socket_places(each))
    # Containers often set XDG_RUNTIME_DIR to /tmp or the home folder, which hold much else.
    general = {"/", "/tmp", os.devnull, str(home_of(env)), env.get("TMPDIR", "").rstrip("/")}
    present = (path for path in found if os.path.isabs(path) and os.path.exists(path))
    return [real(_path(path)) for path in present if os.path.normpath(path) not in general]


def _socket_places(env: Mapping[str, str]) -> list[str]:
    uid, home = os.getuid(), home_of(env)
    return [
        *(env.get(name, "") for name in ("XDG_RUNTIME_DIR", "SSH_AUTH_SOCK", "NVIM", "VSCODE_IPC_HOOK_CLI")),
        env.get("TMUX", "").partition(",")[0],
        env.get("DOCKER_HOST", "").removeprefix("unix://"),
        f"/run/user/{uid}",
        "/tmp/.X11-unix",
        f"/tmp/tmux-{uid}",
        f"{env.get('TMPDIR') or '/tmp'}/nvim.{env.get('USER', uid)}",
        f"{home}/.docker/run",
        f"{home}/.docker/desktop",
    ]
