import random
import re

import pyte
import pytest

from acp_server.workspace.files import disk
from acp_server.workspace.processes import command_output
from acp_server.workspace.processes.command_output import CommandOutput

CODES = ["K", "1K", "2K", "J", "A", "2A", "B", "3C", "2D", "G", "4G", "F", "E", "2;3H", "2P", "2X", "1;31m", "?25l"]
PIECES = ["ab", "xyz", "é", "\n", "\r\n", "\r", "\b", "\a", "\x1b]0;title\a", *(f"\x1b[{code}" for code in CODES)]


def shown(*pieces, limit=50_000):
    output = CommandOutput(None)
    for piece in pieces:
        output.add(piece)
    return output.take(limit)


def trimmed(lines):
    return "\n".join(line.rstrip() for line in lines).rstrip()


def test_it_is_what_a_terminal_shows_however_the_stream_is_cut():
    chance = random.Random(0)
    for _ in range(300):
        text = "".join(chance.choices(PIECES, k=25))
        pyte.Stream(screen := pyte.Screen(80, 30)).feed(text.replace("\n", "\r\n"))
        assert trimmed(shown(text).split("\n")) == trimmed(shown(*text).split("\n")) == trimmed(screen.display), text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("see \x1b]8;;http://a\x1b\\this\x1b]8;;\x1b\\\x1b(B\x0f\n", "see this\n"),
        ("\x1b]never ended\nnext\n", "\nnext\n"),
        ("Gr\ufffd\ufffde\ta \n\n", "Gr\ufffd\ufffde\ta \n\n"),
        ("\r1\r22222\r333\r44\rx\bz\r\x1b[C!\n", "z!322\n"),
        ("./a\0./b\0", "./a\n./b\n"),
        ("x" * 20_000 + "\r\nok", "x" * 20_000 + "\nok"),
        ("a\n" + "\0" * 9000 + "ok\n", "a\n[binary output, about 9,000 bytes, not shown]\nok\n"),
    ],
)
def test_text_stays_and_the_rest_goes(text, expected):
    assert shown(text) == shown(*re.findall("(?s).{1,1000}", text)) == expected


def test_a_bar_that_is_read_while_it_runs_goes_on_as_a_new_line():
    output = CommandOutput(None)
    output.add("10%\r50%")
    assert output.take(100) == "50%"
    output.add("\r100%\n")
    assert output.take(100) == "\n100%\n"


def test_the_file_has_parts_that_the_file_tools_can_read_and_says_where_it_stops(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "MAX_FILE_BYTES", 1000)
    text, output = "".join(f"行 {n}\n" for n in range(300)), CommandOutput(tmp_path / "j1.log")
    output.add(text)
    assert "j1.2.log, j1.3.log" in output.take(100)
    assert "".join((tmp_path / f"j1{part}.log").read_text() for part in ("", ".2", ".3")) == text
    output.add(text * 9)
    assert "[The first " in output.take(100) and len(list(tmp_path.iterdir())) == command_output.MAX_PARTS


def test_a_file_that_cannot_be_written_costs_only_the_file(tmp_path):
    (tmp_path / "in the way").touch()
    output = CommandOutput(tmp_path / "in the way/j1.log")
    output.add("line\n" * 20_000)
    assert "could not be kept" in (text := output.take(100)) and text.endswith("line\n")


def test_a_flood_of_plain_lines_reads_the_same_in_whole_screens_as_bit_by_bit():
    chance, within_reach = random.Random(0), [piece for piece in PIECES if not piece.endswith(("B", "E", "H"))]
    for _ in range(200):
        floods = ["".join(f"line {n}\n" for n in range(chance.randrange(95, 130))) + end for end in ("", "open")]
        pieces = chance.choices([*within_reach, "\x1b[", "\x1b[15A"], k=6) + chance.choices(floods, k=4)
        chance.shuffle(pieces)
        assert shown(*pieces) == shown(*re.findall("(?s).{1,200}", "".join(pieces))), pieces
