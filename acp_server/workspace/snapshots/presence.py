"""Tells the hosts of a workspace whether another one lives, and when a dead one last saw its commands write."""

import fcntl
import os
from pathlib import Path
from uuid import uuid4

_SUFFIX = ".host"


class Presence:
    """A file that is locked for as long as this process lives. Make and clear them within a transaction."""

    def __init__(self, folder: Path) -> None:
        self.name = uuid4().hex
        self._folder = folder
        self._descriptor = os.open(folder / (self.name + _SUFFIX), os.O_CREAT | os.O_WRONLY, 0o600)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def mark(self, moment: float) -> None:
        os.utime(self._descriptor, (moment, moment))

    def mark_ended(self, command_id: str) -> None:
        """For a command that the database still lists as running."""
        os.pwrite(self._descriptor, command_id.encode(), 0)

    def has_ended(self, name: str, command_id: str) -> bool:
        try:
            return (self._folder / (name + _SUFFIX)).read_bytes() == command_id.encode()
        except FileNotFoundError:
            return False

    def last_seen_if_dead(self, name: str) -> float | None:
        try:
            with open(self._folder / (name + _SUFFIX), "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                return os.fstat(file.fileno()).st_mtime
        except BlockingIOError:
            return None
        except FileNotFoundError:
            return 0

    def clear_dead(self, but: set[str]) -> None:
        for file in self._folder.glob("*" + _SUFFIX):
            if file.stem not in but and self.last_seen_if_dead(file.stem) is not None:
                file.unlink(missing_ok=True)

    def close(self) -> None:
        os.close(self._descriptor)
