"""What the .gitignore files above a path say of it."""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from acp_server.records import frozen
from acp_server.workspace.files.tree import parse_ignore_file
from acp_server.workspace.snapshots.index import Entry
from acp_server.workspace.snapshots.version import LeftOut, Version, read_version, status_of

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IGNORE_FILE = ".gitignore"


@frozen
class IgnoreRules:
    """The ignore files that hold in one folder, innermost first, each with the length of its folder's prefix."""

    _files: tuple[tuple[int, bytes], ...] = ()

    def below(self, root: str, folder: str) -> "IgnoreRules":
        prefix = f"{folder}/" if folder else ""
        if found := status_of(location := root + prefix + IGNORE_FILE):
            entry = Entry.of(found)
            with suppress(LeftOut):
                if version := read_version(Path(location)) if entry.racy else _settled(location, entry.signature):
                    return IgnoreRules(((len(prefix), version.data), *self._files))
        return self

    def ignores(self, path: str, is_folder: bool) -> bool:
        for prefix, data in self._files:
            verdict = _verdict(data, path[prefix:] + "/" * is_folder)
            if verdict is not None:
                return verdict
        return False


@lru_cache(maxsize=16)
def _settled(location: str, _signature: str) -> Version | None:
    return read_version(Path(location))


@lru_cache(maxsize=512)
def _verdict(ignore_file: bytes, path: str) -> bool | None:
    """Step after step asks about the same few files and their folders."""
    candidates = tuple(number for number, literal in _literals(ignore_file) if literal in path)
    return _some_patterns(ignore_file, candidates).check_file(path).include if candidates else None


@lru_cache(maxsize=256)
def _literals(ignore_file: bytes) -> list[tuple[int, str]]:
    """For each pattern, a piece of text that all its matches hold. To look for that is far quicker than to match."""
    literals = []
    for number, pattern in enumerate(parse_ignore_file(ignore_file).patterns):
        if pattern.include is not None:
            start = re.split(r"[\[\\]", str(pattern.pattern).removeprefix("!"))[0]
            literals.append((number, max(re.split(r"[*?/\s]", start), key=len)))
    return literals


@lru_cache(maxsize=512)
def _some_patterns(ignore_file: bytes, numbers: tuple[int, ...]) -> "GitIgnoreSpec":
    whole = parse_ignore_file(ignore_file)
    return type(whole)([whole.patterns[number] for number in numbers])
