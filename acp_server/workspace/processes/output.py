"""A command's output, for the model and for clients, in constant memory."""

import asyncio
from collections.abc import Callable

MAX_TAKE = 60_000
# A piece of a flood is kept as it came, since the next one replaces it.
_MAX_UNCUT = 1 << 16
# Clients get the first STREAM_BURST characters whole, and then at most STREAM_CHUNK in each STREAM_INTERVAL.
STREAM_BURST = 60_000
STREAM_CHUNK = 4_000
STREAM_INTERVAL = 0.05


def clip(text: str, limit: int) -> str:
    """`text`, or about `limit` characters of its head and tail with a line that says how much was left out."""
    return text if len(text) <= limit else _ends(text, text, len(text), limit)


def _ends(head: str, tail: str, total: int, limit: int, note: str = "") -> str:
    half = limit // 2
    head, tail = head[:half], tail[len(tail) - half :]
    # Cut between lines, unless that costs more than a fifth of the room.
    if (end := head.rfind("\n", half - half // 5)) >= 0:
        head = head[: end + 1]
    if (start := tail.find("\n", 0, half // 5)) >= 0:
        tail = tail[start + 1 :]
    gap = "" if head.endswith("\n") else "\n"
    return f"{head}{gap}[... {total - len(head) - len(tail):,} characters left out ...]\n{note}{tail}"


class Output:
    """The two ends of the text that has come since it was last taken."""

    def __init__(self) -> None:
        self._head = self._tail = ""
        self._total = 0
        self._copy: Output | None = None

    def __len__(self) -> int:
        return self._total

    def tee(self) -> "Output":
        """For a second reader, who gets all that comes from here on, whatever the first one takes."""
        self._copy = Output()
        return self._copy

    def add(self, text: str) -> None:
        if self._copy is not None:
            self._copy.add(text)
        self._total += len(text)
        room = MAX_TAKE - len(self._head)
        self._head += text[:room]
        rest = text[max(room, len(text) - _MAX_UNCUT) :]
        self._tail = rest if len(rest) >= MAX_TAKE else (self._tail + rest)[-MAX_TAKE:]

    def take(self, limit: int, note: str = "") -> str:
        """The text since the last take, clipped to about `limit` characters. `note` follows the mark of a cut."""
        limit = min(limit, MAX_TAKE)
        kept, total = self._head + self._tail, self._total
        self._head = self._tail = ""
        self._total = 0
        return kept if total <= limit else _ends(kept, kept, total, limit, note and f"{note}\n")


class Throttle:
    """Passes text on as it comes, in few pieces and at a capped rate."""

    def __init__(self, send: Callable[[str], None]) -> None:
        self._send = send
        self._pending = Output()
        self._burst = STREAM_BURST
        self._timer: asyncio.TimerHandle | None = None

    def add(self, text: str) -> None:
        self._pending.add(text)
        if self._timer is None:
            self._tick()

    def flush(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        self._send_pending()

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(STREAM_INTERVAL, self._tick) if self._pending else None
        self._send_pending()

    def _send_pending(self) -> None:
        if text := self._pending.take(max(self._burst, STREAM_CHUNK)):
            self._burst -= len(text)
            self._send(text)
