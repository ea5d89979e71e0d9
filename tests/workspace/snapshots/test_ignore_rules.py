import os
import random

import pytest

from acp_server.workspace.files.tree import parse_ignore_file
from acp_server.workspace.snapshots import index
from acp_server.workspace.snapshots.ignore_rules import IgnoreRules

PIECES = ["a", "b", "ab", ".c", "*", "**", "?", "/", "/", "[ab]", "[!a]", "\\a", "\\ ", " ", "!", "#", "]"]
NAMES = ["a", "b", "ab", "a.c", "b.c", "a ", " a", "!a", "#a", "a]"]


def test_passing_over_patterns_by_their_text_changes_no_verdict():
    chance, ignored = random.Random(0), 0
    for _ in range(400):
        lines = (
            "!" * (chance.random() < 0.3) + "".join(chance.choices(PIECES, k=chance.randint(1, 4))) for _ in "1234"
        )
        data = "\n".join(lines).encode()
        for _ in range(20):
            path, is_folder = "/".join(chance.choices(NAMES, k=chance.randint(1, 3))), chance.random() < 0.5
            expected = bool(parse_ignore_file(data).check_file(path + "/" * is_folder).include)
            assert IgnoreRules(((0, data),)).ignores(path, is_folder) == expected, (data, path)
            ignored += expected
    assert 500 < ignored < 7500


@pytest.mark.parametrize("tick_ns", [0, 10**18], ids=["settled", "within a tick"])
def test_an_ignore_file_is_read_again_once_it_may_have_changed(root, monkeypatch, tick_ns):
    monkeypatch.setattr(index, "clock_tick_ns", lambda _: tick_ns)
    if tick_ns:
        monkeypatch.setattr(index, "signature_of", lambda _: "the same")
    for second, name in enumerate("ab"):
        (root / ".gitignore").write_text(name)
        os.utime(root / ".gitignore", (second, second))
        assert [each for each in "ab" if IgnoreRules().below(f"{root}/", "").ignores(each, False)] == [name]
