"""The files that a command line names. They are all that we learn of places that no sweep looks at.

This is no parser: any word that is a path counts. A wrong guess only makes an undo more careful.
"""

import glob
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from acp_server.workspace.snapshots.index import Copy, Index, identity_of
from acp_server.workspace.snapshots.journal import Source
from acp_server.workspace.snapshots.scope import LEFT_OUT_BY_NAME
from acp_server.workspace.snapshots.version import status_of

MAX_TEXT = 2**16
_MAX_WORDS = 100
_MAX_GLOBS = 10
_MAX_FILES = 300
_BARE = r"""(?:\\.|[^\s;&|<>()`=,:'"\\])+"""
_WORDS = re.compile(_BARE), re.compile(r"""'([^'\n]+)'|"([^"\n]+)\"""")
_ENTERED = re.compile(rf"""(?:\bcd|\bpushd|\s-C)\s+['"]?({_BARE})""")
_REDIRECTED = re.compile(rf""">\s*['"]?({_BARE})""")
_HOME = re.compile(r"^(~|\$HOME|\$\{HOME\})(?=/|$)")
_NO_FILES = ("/dev/", "/proc/", "/sys/")


class Mentions:
    """Make it just before the command starts, with an index that is up to date."""

    def __init__(self, text: str, workspace: Path, hidden: Sequence[Path], index: Index) -> None:
        self.text = text[:MAX_TEXT]
        self._root = os.path.join(workspace, "")
        self._hidden = tuple(os.path.join(path, "") for path in hidden)
        self._index = index
        entered = [_locate(self._root, word) for word in _ENTERED.findall(self.text)[:3]]
        self._bases = list(dict.fromkeys([self._root[:-1], *entered]))
        self._in_view: list[str] = []
        self._unseen: dict[str, Source] = {}
        self._absent: set[str] = set()
        for location in self._locations():
            self._note(location)

    @property
    def reaches_out_of_view(self) -> bool:
        return bool(self._unseen) or "git " in self.text

    @property
    def stays_in_view(self) -> bool:
        """Nor does it name a file that it may make outside the workspace."""
        return not self.reaches_out_of_view and all(each.startswith(self._root) for each in self._absent)

    def names(self, path: str) -> bool:
        return path in self._in_view

    def is_own_output(self, path: str) -> bool:
        """Whether the command writes there by a redirection, or names it, or a folder above it, before it existed."""
        location = Path(self._root, path)
        redirected = {_locate(base, word) for word in _REDIRECTED.findall(self.text) for base in self._bases}
        return str(location) in redirected or any(str(each) in self._absent for each in (location, *location.parents))

    def made_unseen(self) -> list[str]:
        """What it names, and has made outside the workspace."""
        return [each for each in self._absent if not each.startswith(self._root) and status_of(each)]

    def changed_unseen(self) -> Iterator[tuple[Source, os.stat_result | None]]:
        """The files out of view that it names and has changed or removed, each with its present state."""
        for source in self._unseen.values():
            location = os.path.join(self._root, source.path)
            if (found := status_of(location)) is None or identity_of(location, found) != source.state:
                yield source, found

    def sources(self, copy: Copy, *, with_folders: bool) -> list[Source]:
        """Those in view are as the index has them."""
        entries = {path: entry for path in self._in_view if (entry := self._index.get(path))}
        named = set(entries)
        for folder in self._in_view if with_folders else ():
            if len(entries) < _MAX_FILES:
                entries |= self._index.descendants(folder, _MAX_FILES)
        return [
            *self._unseen.values(),
            # A sandbox has a /tmp of its own.
            *(Source(each, "", False, True, scratch=True) for each in self._absent if self._is_temporary(each)),
            *(
                Source(
                    path,
                    entry.digest.hex() if entry.digest else entry.identity or "",
                    bool(entry.digest),
                    path in named,
                )
                for path, entry in copy(entries).items()
                if not entry.is_folder
            ),
        ]

    def _is_temporary(self, location: str) -> bool:
        is_ours = location.startswith(self._root) or self._root.startswith(location + "/")
        return location.startswith("/tmp/") and not is_ours and not status_of(location)

    def _locations(self) -> Iterator[str]:
        quoted = (single or double for single, double in _WORDS[1].findall(self.text))
        bare = (word for word in _WORDS[0].findall(self.text) if word[0] != "-" and word != "/dev/null")
        # A script in the line has many words, of which those that look like paths matter most.
        words = sorted(dict.fromkeys([*bare, *quoted]), key=lambda word: ("/" not in word, "." not in word))
        locations = dict.fromkeys(_locate(base, word) for word in words[:_MAX_WORDS] for base in self._bases)
        yield from locations
        globs = (each for each in map(os.path.split, locations) if "*" in each[1] or "?" in each[1])
        for folder, name in islice(globs, _MAX_GLOBS):
            with suppress(ValueError):
                yield from islice(glob.iglob(os.path.join(glob.escape(folder), name)), _MAX_FILES)

    def _note(self, location: str) -> None:
        if (found := status_of(location)) is None:
            self._absent.add(location)
            return
        if (entry := self._index.get(path := self._key(location))) is None:  # It may lie behind a link.
            location = os.path.join(os.path.realpath(os.path.dirname(location)), os.path.basename(location))
            entry = self._index.get(path := self._key(location))
        if f"{location}/" == self._root or (entry and not (entry.is_folder and entry.omitted)):
            self._in_view.append(path)
        elif self._may_hold_work(location):
            self._note_unseen(location, found, named=True)
            if stat.S_ISDIR(found.st_mode) and location not in self._bases:
                self._note_below(location)

    def _key(self, location: str) -> str:
        return os.path.join(location, "").removeprefix(self._root).removesuffix("/")

    def _may_hold_work(self, location: str) -> bool:
        is_system = location.startswith(_NO_FILES) and not location.startswith("/dev/shm/")
        is_around_us = self._root.startswith(os.path.join(location, ""))
        is_left_out = not LEFT_OUT_BY_NAME.keys().isdisjoint(location.removeprefix(self._root).split("/"))
        return not (is_system or is_around_us or is_left_out or f"{location}/".startswith(self._hidden))

    def _note_below(self, top: str) -> None:
        folders, room = [top], _MAX_FILES - len(self._unseen)
        while folders and room > 0:
            with suppress(OSError), os.scandir(folders.pop()) as entries:
                for entry in islice(entries, room):
                    room -= 1
                    if not entry.is_dir(follow_symlinks=False):
                        self._note_unseen(entry.path, entry.stat(follow_symlinks=False), named=False)
                    elif self._may_hold_work(entry.path):
                        folders.append(entry.path)

    def _note_unseen(self, location: str, found: os.stat_result, *, named: bool) -> None:
        path = location.removeprefix(self._root)
        holds_work = found.st_size if stat.S_ISREG(found.st_mode) else stat.S_ISDIR(found.st_mode)
        if holds_work and not self._index.get(path) and (named or path not in self._unseen):
            self._unseen[path] = Source(path, identity_of(location, found), False, named)


def _locate(base: str, word: str) -> str:
    word = re.sub(r"\\(.)", r"\1", word) if "\\" in word else word
    word = _HOME.sub(lambda _: os.path.expanduser("~"), word) if word[0] in "~$" else word
    return os.path.normpath(os.path.join(base, word))
