"""What git tracks and what it holds a copy of. Only plumbing that reads is run. No answer counts as "it does not"."""

import hashlib
import io
import logging
import os
import re
import subprocess
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from acp_server.workspace.files import disk
from acp_server.workspace.processes import launcher
from acp_server.workspace.snapshots.birth import CLOCK_TICK_SECONDS, birth_time
from acp_server.workspace.snapshots.index import signature_of
from acp_server.workspace.snapshots.version import status_of

_OPTIONS = ("--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false")
# A partial clone would fetch what it lacks, with whatever program its config names.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_TERMINAL_PROMPT": "0"}
_TIMEOUT_SECONDS = 10
_MAX_STASHES_READ = 10
_LOG_ENTRY = re.compile(rb"> (\d+) [-+]\d{4}\t?(\w*)")

log = logging.getLogger(__name__)


class Refs(NamedTuple):
    """Enough to tell that a command made a commit, went to another, or used the stash."""

    head_log: str | None
    stashes: list[str]


class Repository(NamedTuple):
    top: Path

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        location = str(folder)
        while not _is_repository(f"{location}/.git"):
            if location == (location := os.path.dirname(location)):
                return None
        return cls(Path(location))

    def refs(self) -> Refs:
        own, common = self._folders()
        entries = (line.split(b" ", 2) for line in _read(f"{common}/logs/refs/stash").splitlines())
        stashes = [fields[1].decode() for fields in entries if len(fields) == 3 and fields[1].isalnum()]
        return Refs(_signature(f"{own}/logs/HEAD"), stashes)

    @property
    def index_file(self) -> str:
        return f"{self._folders()[0]}/index"

    def object_folders(self) -> list[str]:
        """Its own, and those from which it borrows."""
        folders = [os.path.realpath(f"{self._folders()[1]}/objects")]
        for folder in folders:
            for line in os.fsdecode(_read(f"{folder}/info/alternates")).split("\n"):
                if line and "\0" not in line and (other := os.path.realpath(os.path.join(folder, line))) not in folders:
                    folders.append(other)
        return folders

    def knows(self, contents: Iterable[bytes]) -> list[bool]:
        """Whether each is among its objects, though perhaps only as garbage."""
        names = [object_names(data) for data in contents]
        answers = _git(self.top, "cat-file", "--batch-check", lines=[name for both in names for name in both])
        known = {line.split()[0] for line in answers.splitlines() if b" blob " in line}
        return [not known.isdisjoint(both) for both in names]

    def has_written(self, file: Path, data: bytes | None, since: float) -> bool:
        """Whether a checkout, a reset, a stash or the like has since given the file this content, or removed it."""
        own, since = self._folders()[0], since - CLOCK_TICK_SECONDS
        head_log, index, found = status_of(f"{own}/logs/HEAD"), status_of(f"{own}/index"), status_of(file)
        is_at_work = bool(status_of(f"{own}/index.lock"))
        has_moved = bool(head_log and head_log.st_mtime >= since and _has_checked_out(f"{own}/logs/HEAD", since))
        if data is None:
            return has_moved or is_at_work
        # `checkout FILE` leaves no log. But git makes the file anew, unlike most editors, and then writes its index.
        is_fresh = found and since <= found.st_mtime <= (birth_time(file) or found.st_mtime) + CLOCK_TICK_SECONDS
        is_indexed = is_at_work or (found and index and index.st_mtime_ns >= found.st_mtime_ns)
        return bool(has_moved or (is_fresh and is_indexed)) and any(self.knows({data, data.replace(b"\r\n", b"\n")}))

    def versions_at_hand(self, files: Sequence[Path]) -> Iterable[tuple[Path, bytes]]:
        """Each file as it is in HEAD, in the index, in what is being merged, and in the latest stashes."""
        stashes = self.refs().stashes[-_MAX_STASHES_READ:]
        revisions = ["HEAD", "", "MERGE_HEAD", *(stash + parent for stash in stashes for parent in ("", "^3"))]
        asked = [(file, f"{revision}:".encode() + name) for file, name in self._names(files) for revision in revisions]
        answers = io.BytesIO(_git(self.top, "cat-file", "--batch", lines=[name for _, name in asked]))
        for file, _ in asked:
            header = answers.readline().split()
            if len(header) == 3 and header[2].isdigit():
                yield file, answers.read(int(header[2]) + 1)[:-1]

    def keeps(self, files: Sequence[Path], contents: Iterable[bytes]) -> list[bool]:
        """Whether a branch, a tag or a stash leads to each content, at one of these paths."""
        asked = [*(stash.encode() for stash in self.refs().stashes), b"--", *(name for _, name in self._names(files))]
        listed = _git(self.top, "rev-list", "--objects", "--all", "--full-history", "--stdin", lines=asked)
        kept = {line.partition(b" ")[0] for line in listed.splitlines()}
        return [not kept.isdisjoint(object_names(data)) for data in contents]

    def _names(self, files: Sequence[Path]) -> list[tuple[Path, bytes]]:
        names = ((file, os.fsencode(file.relative_to(self.top))) for file in files)
        return [(file, name) for file, name in names if b"\n" not in name]

    def _folders(self) -> tuple[str, str]:
        """Its own, and the one that all its worktrees share."""
        if not os.path.isfile(own := f"{self.top}/.git"):
            return own, own
        own = os.path.join(self.top, os.fsdecode(_read(own).removeprefix(b"gitdir:").strip()))
        return own, os.path.join(own, os.fsdecode(_read(f"{own}/commondir").strip()))


class Tracked:
    """The paths below a folder that git tracks, as one sorted string, which takes a fraction of a set's memory."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names = b""
        self._read_from: str | None = None

    def refresh(self) -> bool:
        """Whether they have changed."""
        repository = Repository.around(self._folder)
        signature, before = _signature(repository.index_file) if repository else None, self._names
        if signature != self._read_from:
            listed = _git(self._folder, "ls-files", "-z", "--recurse-submodules") if signature else b""
            self._names, self._read_from = b"\0".join(sorted(listed.split(b"\0"))), signature
        return self._names != before

    def has(self, path: str) -> bool:
        return self._first_from(name := os.fsencode(path)) == name

    def has_below(self, folder: str) -> bool:
        return self._first_from(prefix := os.fsencode(folder) + b"/").startswith(prefix)

    @property
    def count(self) -> int:
        return self._names.count(b"\0")

    def every(self) -> set[str]:
        """For a great many questions, which it answers far sooner than `has`."""
        return set(os.fsdecode(self._names).split("\0"))

    def _first_from(self, name: bytes) -> bytes:
        return self._name_at(bisect_left(range(len(self._names)), name, key=self._name_at))

    def _name_at(self, place: int) -> bytes:
        end = self._names.find(b"\0", place)
        return self._names[self._names.rfind(b"\0", 0, place) + 1 : end if end >= 0 else None]


def _is_repository(dot_git: str) -> bool:
    return os.access(dot_git, os.F_OK) and (os.path.lexists(f"{dot_git}/HEAD") or os.path.isfile(dot_git))


def _git(folder: Path, *arguments: str, lines: Sequence[bytes] = ()) -> bytes:
    return git(folder, *arguments, asked=b"".join(line + b"\n" for line in lines)) or b""


def git(folder: Path, *arguments: str, asked: bytes = b"", into: IO[bytes] | None = None) -> bytes | None:
    """Its output, unless that goes `into` a file. `None` if it fails."""
    try:
        argv, env = launcher.program("git", *_OPTIONS, *arguments)
        return subprocess.run(
            argv,
            cwd=folder,
            env=env | _OFFLINE,
            input=asked,
            stdout=into or subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            check=True,
            timeout=_TIMEOUT_SECONDS,
        ).stdout
    except (OSError, subprocess.SubprocessError) as error:
        log.info("snapshots: %s", error)
        return None


def _has_checked_out(head_log: str, since: float) -> bool:
    """Whether an entry since then, to the second, is no commit. A stash counts as a reset."""
    for line in reversed(_read(head_log).splitlines()):
        if not (entry := _LOG_ENTRY.search(line)) or int(entry[1]) < int(since):
            break
        if entry[2] != b"commit":
            return True
    return False


def object_names(data: bytes) -> list[bytes]:
    blob = b"blob %d\0%s" % (len(data), data)
    return [hashlib.new(kind, blob, usedforsecurity=False).hexdigest().encode() for kind in ("sha1", "sha256")]


def _signature(location: str) -> str | None:
    return signature_of(found) if (found := status_of(location)) else None


def _read(location: str) -> bytes:
    with suppress(disk.FileProblem):
        if status_of(location):
            return disk.read_bytes(disk.real(location), location) or b""
    return b""
