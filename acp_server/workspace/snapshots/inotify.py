"""Which paths may have changed, from Linux's inotify.

Watcher libraries deliver events some time later. Here `take` reads the kernel's queue itself, so it has every write of
a command that has ended.
"""

import ctypes
import errno
import os
import select
import selectors
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from acp_server.workspace.snapshots.activity import Activity
from acp_server.workspace.snapshots.version import DRAFT_PREFIX, status_of

_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED, _CREATE, _DELETE, _SELF_GONE = 0x2, 0x4, 0x8, 0xC0, 0x100, 0x200, 0xC00
_UNMOUNT, _OVERFLOW, _WATCH_ENDED, _ONLY_FOLDER = 0x2000, 0x4000, 0x8000, 0x1000000
_WRITTEN = _MODIFY | _CLOSE_WRITE
_MASK = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVED | _CREATE | _DELETE | _SELF_GONE | _ONLY_FOLDER
_HEADER = struct.Struct("iIII")
_MAX_PATHS = 20_000
_PAUSE_SECONDS = 0.01


class Hints:
    """With no inotify, or past its limit of watches, anything may have changed."""

    def watch(self, location: str, folder: str) -> None:
        """Report changes in the folder at `location` under the relative path `folder`."""

    def take(self) -> tuple[set[str] | None, set[str]]:
        """The paths touched since the last call, or `None` for all; and those touched while the commands were idle."""
        return None, set()

    def is_quiet(self) -> bool:
        """Whether `take` is sure to give nothing. It never waits."""
        return False

    def follow(self, commands: frozenset[str], bystanders: frozenset[int]) -> None:
        """These commands are running, among the descendants of this process. `bystanders` are its older children."""

    def explain(self, path: str) -> None:
        """We know who just wrote this file, so it does not count as touched while the commands were idle."""

    def close(self) -> None:
        """Free the kernel's resources."""


def open_hints(on_activity: Callable[[float], None]) -> Hints:
    """`on_activity` is called from a thread of ours, with a time up to which changes have been noticed."""
    libc = ctypes.CDLL(None, use_errno=True)
    descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if hasattr(libc, "inotify_init1") else -1
    return Hints() if descriptor < 0 else _Inotify(libc, descriptor, on_activity)


class _Inotify(Hints):
    def __init__(self, libc: ctypes.CDLL, descriptor: int, on_activity: Callable[[float], None]) -> None:
        self._libc = libc
        self._descriptor = descriptor
        self._queue = select.poll()
        self._queue.register(descriptor, select.POLLIN)
        self._on_activity = on_activity
        self._folders: dict[int, str] = {}
        self._root = ""
        self._touched: set[str] | None = None
        self._touched_while_idle: set[str] = set()
        self._activity = Activity()
        self._commands: frozenset[str] = frozenset()
        self._open = True
        self._lock = threading.Lock()
        self._woken, self._wake = os.pipe()
        self._reader = threading.Thread(target=self._listen, name="acp-inotify", daemon=True)
        self._reader.start()

    def watch(self, location: str, folder: str) -> None:
        if not self._open:
            return
        with self._lock:
            watch = self._libc.inotify_add_watch(self._descriptor, os.fsencode(location), _MASK)
            if watch >= 0:
                self._folders[watch] = folder
                self._root = self._root if folder else location
                return
        if not folder or ctypes.get_errno() not in (errno.ENOENT, errno.ENOTDIR, errno.EACCES):
            self.close()  # The limit is per user: give the watches back to their editor.

    def take(self) -> tuple[set[str] | None, set[str]]:
        if not self._open:
            return super().take()
        with self._lock:
            self._drain()
            taken = self._touched, self._touched_while_idle
            self._touched, self._touched_while_idle = set(), set()
        return taken

    def is_quiet(self) -> bool:
        if not (self._open and self._lock.acquire(blocking=False)):
            return False
        try:  # The queue is only looked at, since the listener must judge what is in it.
            return self._touched == set() and not self._queue.poll(0)
        finally:
            self._lock.release()

    def follow(self, commands: frozenset[str], bystanders: frozenset[int]) -> None:
        if self._open and commands != self._commands:
            self._commands = commands
            self._activity.follow(commands, bystanders)
            if commands:
                os.write(self._wake, b".")

    def explain(self, path: str) -> None:
        if self._open and self._commands:
            with self._lock:
                self._drain()
                while path:
                    self._touched_while_idle.discard(path)
                    path = os.path.dirname(path)

    def close(self) -> None:
        if self._open:
            self._open = False
            os.write(self._wake, b".")
            self._reader.join()
            for descriptor in (self._wake, self._woken, self._descriptor):
                os.close(descriptor)

    def _listen(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._descriptor, selectors.EVENT_READ)
            selector.register(self._woken, selectors.EVENT_READ)
            while self._open:
                ready = {key.fd for key, _ in selector.select(self._activity.seconds_to_sample())}
                if self._woken in ready:
                    os.read(self._woken, 4096)
                elif ready:
                    self._on_activity(time.time() + _PAUSE_SECONDS)
                    self._judge_events()
                    time.sleep(_PAUSE_SECONDS)  # The kernel folds a burst of writes into one event meanwhile.
                elif self._activity.seconds_to_sample() == 0:
                    self._activity.sample()
                    if any(key.fd == self._descriptor for key, _ in selector.select(0)):
                        self._activity.start_over()  # These changes may be older than the sample.

    def _judge_events(self) -> None:
        with self._lock:
            events = self._drain()
            if self._activity.may_be_idle():
                time.sleep(_PAUSE_SECONDS)  # A save is several events, and is judged by them all.
                for key, mask in self._drain().items():
                    events[key] = events.get(key, 0) | mask
                if self._activity.was_idle(data_was_written=any(map(self._got_data, events.items()))):
                    paths = [
                        os.path.join(self._folders[watch], name) for watch, name in events if watch in self._folders
                    ]
                    # A command that ran without writing may yet have made an empty file, as `> name` does at first.
                    has_run = not self._activity.was_idle(data_was_written=False)
                    self._touched_while_idle.update(path for path in paths if not (has_run and self._is_empty(path)))
                    return
            self._activity.start_over()

    def _is_empty(self, path: str) -> bool:
        found = status_of(os.path.join(self._root, path))
        return found is not None and not found.st_size

    def _got_data(self, event: tuple[tuple[int, str], int]) -> bool:
        """Whether a call to write was made. To empty a file, or to make an empty one, takes none."""
        (watch, name), mask = event
        if mask & _WRITTEN != _WRITTEN or name.startswith(DRAFT_PREFIX) or watch not in self._folders:
            return False
        found = status_of(os.path.join(self._root, self._folders[watch], name))
        return bool(found.st_size if found else mask & _CREATE and mask & _MOVED)

    def _drain(self) -> dict[tuple[int, str], int]:
        """What happened to each name in each watched folder."""
        masks: dict[tuple[int, str], int] = {}
        with suppress(BlockingIOError):
            while events := os.read(self._descriptor, 65536):
                offset = 0
                while offset < len(events):
                    watch, mask, _, length = _HEADER.unpack_from(events, offset)
                    offset += _HEADER.size + length
                    name = os.fsdecode(events[offset - length : offset].rstrip(b"\0"))
                    self._note(watch, mask, name)
                    if name and len(masks) < _MAX_PATHS:
                        masks[watch, name] = masks.get((watch, name), 0) | mask
        return masks

    def _note(self, watch: int, mask: int, name: str) -> None:
        folder = self._folders.pop(watch, None) if mask & _WATCH_ENDED else self._folders.get(watch)
        if self._touched is None:
            return
        if mask & (_OVERFLOW | _UNMOUNT) or (mask & _SELF_GONE and folder == "") or len(self._touched) > _MAX_PATHS:
            self._touched = None
        elif name and folder is not None:
            self._touched.add(os.path.join(folder, name))
