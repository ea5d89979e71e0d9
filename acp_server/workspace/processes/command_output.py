"""A command's output as the model gets it: text only, as a terminal would show it, and whole in a file if long."""

import os
import shutil
from contextlib import suppress
from io import BufferedWriter
from pathlib import Path

from acp_server.workspace.files import disk
from acp_server.workspace.processes.binary import BinaryFilter
from acp_server.workspace.processes.output import MAX_TAKE, Output
from acp_server.workspace.processes.screen import TerminalScreen, is_plain

# No file is larger than the file tools read, so a very long output has several.
MAX_PARTS = 8
MAX_FOLDER_BYTES = 256 * 2**20


class OutputFile:
    """Nothing is written until the text is long, or the file is asked for."""

    def __init__(self, path: Path) -> None:
        self._parts = [path]
        self._pending: list[str] = []
        self._waiting = self._size = 0
        self._problem: str | None = None
        self._is_full = False
        self._open_part: BufferedWriter | None = None

    def add(self, text: str) -> None:
        if not (self._is_full or self._problem):
            self._pending.append(text)
            self._waiting += len(text)
            if self._waiting > MAX_TAKE:
                self._write()

    def keep_up(self) -> None:
        """A file that has been begun gets the rest."""
        if self._size:
            self._write()
        self._close()

    def note(self) -> str:
        self._write()
        self._close()
        if self._problem:
            return f"[The whole output could not be kept: {self._problem}]"
        what = f"The first {MAX_PARTS * disk.MAX_FILE_BYTES // 2**20} MiB of the" if self._is_full else "The whole"
        first, *others = self._parts
        rest = f" , continued beside it in {', '.join(part.name for part in others)}" if others else ""
        return f"[{what} output is in {first}{rest} ]"

    def _write(self) -> None:
        data, self._pending, self._waiting = "".join(self._pending).encode(errors="replace"), [], 0
        try:
            while len(data) > (room := disk.MAX_FILE_BYTES - self._size):
                end = data.rfind(b"\n", 0, room) + 1 or len(data[:room].decode(errors="ignore").encode())
                self._append(data[:end])
                self._close()
                if len(self._parts) == MAX_PARTS:
                    self._is_full = True
                    return
                self._parts.append(self._parts[0].with_suffix(f".{len(self._parts) + 1}{self._parts[0].suffix}"))
                data, self._size = data[end:], 0
            self._append(data)
        except OSError as error:
            self._problem = error.strerror
            self._close()

    def _append(self, data: bytes) -> None:
        if not data:
            return
        self._open_part = self._open_part or self._open()
        self._size += self._open_part.write(data)
        self._open_part.flush()

    def _open(self) -> BufferedWriter:
        with disk.open_folder(self._parts[0].parent, create=True, mode=0o700) as folder:
            if not self._size:
                _make_room(self._parts[0].parent)
            flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if self._size else os.O_TRUNC)
            return open(disk.open_in(folder, self._parts[-1].name, flags, 0o600), "wb")

    def _close(self) -> None:
        if file := self._open_part:
            self._open_part = None
            with suppress(OSError):  # a write has reported it
                file.close()


def _make_room(folder: Path) -> None:
    """The oldest files go first."""
    room = MAX_FOLDER_BYTES - disk.MAX_FILE_BYTES
    with suppress(OSError):
        files = [(file.lstat(), file) for file in folder.iterdir()]
        for status, file in sorted(files, key=lambda each: -each[0].st_mtime_ns):
            if (room := room - status.st_size) < 0:
                disk.unlink(file)


def remove_outputs(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


class CommandOutput(Output):
    def __init__(self, path: Path | None) -> None:
        super().__init__()
        self._file = path and OutputFile(path)
        self._shown: list[str] = []
        self._screen = TerminalScreen(self._shown.append)
        self._filter = BinaryFilter(self._screen.feed, self._screen.insert_line)

    def add(self, text: str) -> None:
        if self._filter.is_in_text and "\ufffd" not in text and is_plain(text):  # as nearly always
            self._screen.feed_plain(text)
        else:
            self._filter.feed(text)
        self._keep_shown()

    def finish(self) -> None:
        """Nothing is held back any more."""
        self._filter.flush()
        self._screen.flush()
        self._keep_shown()
        if self._file:
            self._file.keep_up()

    def take(self, limit: int, note: str = "") -> str:
        self.finish()
        return super().take(limit, self._file.note() if self._file and len(self) > min(limit, MAX_TAKE) else note)

    def _keep_shown(self) -> None:
        text = "".join(self._shown)
        self._shown.clear()
        super().add(text)
        if self._file and text:
            self._file.add(text)
