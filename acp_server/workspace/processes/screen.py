"""What a terminal would finally show of a stream of text, in linear time and bounded memory."""

import re
from collections.abc import Callable

# The cursor reaches back this far. What has scrolled out is passed on, and a longer line is passed on in pieces.
ROWS = 100
COLUMNS = 4096
MAX_SEQUENCE = 4096

_STYLE = re.compile(r"\x1b\[[0-9;:]*m")
_CONTROL = re.compile(
    r"""\x1b\[ (?P<numbers>[0-?]{0,64}) [ -/]{0,4} (?P<action>[@-~])
      | \x1b[\]PX^_] [^\x07\x1b\n]* (?:\x07|\x1b\\)?
      | \x1b [ -/]{0,4} [0-~]
      | (?P<redraws> (?:\r[^\x00-\x1f\x7f-\x9f]{0,500}){4,} )
      | [\x00-\x08\x0b-\x1f\x7f-\x9f]""",
    re.VERBOSE,
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}|[\]PX^_][^\x07\x1b\n]*\x1b?|[ -/]{0,4})\Z")
_ERASED = re.compile(r"\r\x1b\[[02]?K[^\x00-\x1f]*(?=\r\x1b\[[02]?K)")
# In UTF-8, the controls above 127 begin with C2.
_CONTROL_BYTES = bytes(byte for byte in range(0x20) if byte not in b"\t\n") + b"\x7f\xc2"
_ASCII_CONTROLS = list(_CONTROL_BYTES[:-1].decode())
_SCREENFUL = re.compile(rf"(?:.*+\n){{{ROWS + 1}}}")
_MAX_MOVE = 500


def is_plain(text: str) -> bool:
    """It has no control characters. Many times as fast as a regular expression."""
    if text.isascii():
        return not any(map(text.__contains__, _ASCII_CONTROLS))
    return not any(map(text.encode().__contains__, _CONTROL_BYTES))


class TerminalScreen:
    def __init__(self, emit: Callable[[str], None]) -> None:
        self._emit = emit
        self._rows = [""]
        self._row = self._column = 0
        self._saved = (0, 0)
        self._unfinished = ""
        self._is_line_open = False
        """The start of the first row has been passed on."""
        self._screenful = ""
        """Plain text that is yet to be drawn. In a flood the next one scrolls it out, and it never is."""

    def feed(self, text: str) -> None:
        self._draw_screenful()
        text, self._unfinished = self._unfinished + text, ""
        if "\x1b" in text:
            if cut := _UNFINISHED.search(text):
                text, self._unfinished = text[: cut.start()], cut[0] if len(cut[0]) < MAX_SEQUENCE else cut[0][:2]
            text = _ERASED.sub("", _STYLE.sub("", text))
        text, done = text.replace("\r\n", "\n").replace("\0", "\n"), 0  # NULs part the names of `find -print0`
        for found in () if is_plain(text) else _CONTROL.finditer(text):
            if found.start() > done:
                self._write(text[done : found.start()])
            done = found.end()
            if found["action"]:
                self._act(found["action"], found["numbers"])
            elif found["redraws"]:
                self._redraw(found["redraws"].split("\r"))
            else:
                self._control(found[0])
        self._write(text[done:])

    def feed_plain(self, text: str) -> None:
        """The same, for text that `is_plain`."""
        if self._unfinished:
            self.feed(text)
        elif (self._row + 1, self._column) == (len(self._rows), len(self._rows[-1])) and _SCREENFUL.match(text):
            if self._screenful:
                self._emit(self._screenful)
            else:
                self.flush()
            self._screenful, self._saved = text, (0, self._saved[1])
        else:
            self._draw_screenful()
            self._write(text)

    def _draw_screenful(self) -> None:
        if text := self._screenful:
            self._screenful = ""
            self._write(text)

    def flush(self) -> None:
        """Pass on all that is shown. What is drawn over it later comes as new lines."""
        self._draw_screenful()
        while len(self._rows) > self._row + 1 and not self._rows[-1]:
            self._rows.pop()
        last = self._rows[-1]
        if self._row < len(self._rows) - 1 or self._column < len(last):
            self._rows.append("")
        if text := "\n".join(self._rows):
            self._emit(text)
            self._is_line_open = not text.endswith("\n")
        self._rows, self._row, self._column = [""], 0, 0

    def insert_line(self, line: str) -> None:
        self.flush()
        self._emit("\n" * self._is_line_open + line + "\n")
        self._is_line_open = False

    def _redraw(self, versions: list[str]) -> None:
        shown = ""
        for version in reversed(versions):
            shown += version[len(shown) :]
        self._move(self._row, 0)
        self._put(shown)
        self._column = len(versions[-1])

    def _write(self, text: str) -> None:
        first, has_more, rest = text.partition("\n")
        # At the bottom, the lines that will scroll out at once need not be told apart.
        apart = ROWS + 1 if self._row == len(self._rows) - 1 else -1
        lines = [first, *rest.rsplit("\n", apart)] if has_more else [first]
        self._put(lines[0])
        for index in range(1, len(lines)):
            self._row, self._column = self._row + 1, 0
            if self._row == len(self._rows):  # as nearly always: nothing is there to draw over
                self._rows += [*lines[index:-1], ""]
                self._row = len(self._rows) - 1
                self._put(lines[-1])
                break
            self._put(lines[index])
        self._scroll()

    def _put(self, text: str) -> None:
        if not text:
            return
        row, start = self._rows[self._row], self._column
        self._column += len(text)
        self._rows[self._row] = row[:start].ljust(start) + text + row[self._column :]
        if self._column > COLUMNS and self._row == len(self._rows) - 1 and self._column >= len(row):
            self.flush()

    def _scroll(self) -> None:
        if (excess := min(len(self._rows) - ROWS, self._row)) > 0:
            self._emit("\n".join(self._rows[:excess]) + "\n")
            del self._rows[:excess]
            self._row, self._is_line_open = self._row - excess, False
            self._saved = max(0, self._saved[0] - excess), self._saved[1]

    def _move(self, row: int, column: int) -> None:
        if self._is_line_open and column <= 0 and self._row == 0:
            self._emit("\n")
            self._is_line_open = False
        self._row, self._column = min(max(row, 0), ROWS), min(max(column, 0), COLUMNS)
        self._rows += [""] * (self._row + 1 - len(self._rows))
        if len(self._rows[self._row]) > 2 * COLUMNS:  # to draw on it would cost its length each time
            self._row, self._column = len(self._rows), 0
            self._rows.append("")
            self._scroll()

    def _control(self, code: str) -> None:
        match code:
            case "\r":
                self._move(self._row, 0)
            case "\b":
                self._move(self._row, self._column - 1)
            case "\v" | "\f":
                self._write("\n")
            case "\x1bM":
                self._move(self._row - 1, self._column)
            case "\x1b7":
                self._saved = self._row, self._column
            case "\x1b8":
                self._move(*self._saved)
            case "\x1bc":
                self._rows, self._row, self._column = [""], 0, 0

    def _act(self, action: str, numbers: str) -> None:
        if not re.fullmatch(r"[0-9;]*", numbers):  # private, such as to hide the cursor
            return
        first, second, *_ = (min(int(number or 0), _MAX_MOVE) for number in f"{numbers};".split(";"))
        row, column, count, text = self._row, self._column, first or 1, self._rows[self._row]
        match action:
            case "A" | "F":
                self._move(row - count, column if action == "A" else 0)
            case "B" | "E":
                self._move(row + count, column if action == "B" else 0)
            case "C" | "D":
                self._move(row, column + (count if action == "C" else -count))
            case "G":
                self._move(row, count - 1)
            case "H" | "f":
                self._move(count - 1, second - 1)
            case "s" | "u":
                self._control("\x1b7" if action == "s" else "\x1b8")
            case "K" | "J" if first <= 2:
                self._rows[row] = (text[:column], " " * (column + 1) + text[column + 1 :], "")[first]
                if action == "J" and first != 1:
                    del self._rows[row + 1 :]
                if action == "J" and first != 0:
                    self._rows[:row] = [""] * row
            case "P":
                self._rows[row] = text[:column] + text[column + count :]
            case "X":
                self._rows[row] = text[:column] + " " * len(text[column : column + count]) + text[column + count :]
            case "M":
                del self._rows[row : row + count]
                self._move(row, 0)
