"""A link that takes the place of a checked path, at any name and at any moment, leads nowhere."""

import contextlib
import itertools
import os
import sys

import pytest

from acp_server.workspace.files import disk
from acp_server.workspace.files.disk import FileProblem, LinkInTheWay
from acp_server.workspace.files.editing import Files
from acp_server.workspace.files.search import list_files, search
from acp_server.workspace.files.searcher import Searcher
from acp_server.workspace.processes import commands
from acp_server.workspace.sandbox import bubblewrap
from acp_server.workspace.sandbox.backend import Confinement
from tests.support.buffers import FakeBuffers
from tests.support.commands import run

pytestmark = pytest.mark.anyio
linux = pytest.mark.skipif(sys.platform != "linux", reason="written for bubblewrap")
NAMES = ["a", "a/b", "a/b/file"]


class Trees:
    """`work` and `elsewhere` both have a/b/file."""

    def __init__(self, root):
        self.work, self.elsewhere = root / "work", root / "elsewhere"
        for top, text in ((self.work, "ours"), (self.elsewhere, "secret")):
            (top / "a/b").mkdir(parents=True)
            (top / "a/b/file").write_text(text)
        (self.elsewhere / "a/b/secret-name").touch()
        self.file, self._before = self.work / "a/b/file", self._state()

    def swap(self, name):
        (self.work / name).rename(self.work / "moved")
        (self.work / name).symlink_to(self.elsewhere / name)

    def _state(self):
        return {path: (path.lstat().st_ctime_ns, path.lstat().st_mode) for path in self.elsewhere.rglob("*")}

    @property
    def is_untouched(self):
        return self._state() == self._before


@pytest.fixture
def trees(root):
    return Trees(root)


@pytest.mark.parametrize("name", NAMES)
async def test_every_file_tool_says_that_a_link_is_in_the_way(trees, name):
    files, options = Files(trees.work, FakeBuffers()), {"path": trees.file, "glob": None, "hidden": [], "limit": 999}
    edit = await files.plan_write(trees.file, "new")
    trees.swap(name)
    for call in (
        lambda: files.read(trees.file),
        lambda: files.plan_replace(trees.file, "secret", "x"),
        lambda: files.apply(edit),
        lambda: search(trees.work, FakeBuffers(), "secret", ignore_case=False, **options),
        lambda: list_files(trees.work, **options),
    ):
        with pytest.raises(FileProblem, match="become a link"):
            await call()
    assert trees.is_untouched


def searched(trees):
    request = {"root": str(trees.work), "path": str(trees.work), "glob": None, "hidden": [], "limit": 999}
    request |= {"unsaved": {}, "ignore_case": False, "ripgrep": None}
    return [Searcher(request | {"pattern": pattern}).answer() for pattern in (".", None)]


OPERATIONS = {
    "read": lambda trees: disk.read_bytes(trees.file, "file"),
    "write": lambda trees: disk.write_atomically(trees.file, b"new"),
    "write in new folders": lambda trees: disk.write_atomically(trees.work / "a/b/c/d/new", b"new", 0o755),
    "chmod": lambda trees: disk.chmod(trees.file, 0o700),
    "unlink": lambda trees: disk.unlink(trees.file),
    "symlink": lambda trees: disk.symlink(trees.file, "target"),
    "make file": lambda trees: disk.make_file(trees.work / "a/b/new"),
    "search": searched,
}


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("name", NAMES)
def test_a_swap_before_any_system_call_reaches_nothing_elsewhere(root, operation, name):
    for moment in itertools.count():
        trees, calls, result = Trees(root / str(moment)), itertools.count(), None

        def before_call(_frame, event, function, trees=trees, calls=calls, moment=moment):
            if event == "c_call" and function.__module__ == "posix" and function is not os.fspath:  # noqa: SIM102
                if next(calls) == moment and os.path.lexists(trees.work / name):
                    trees.swap(name)

        with contextlib.suppress(FileProblem, LinkInTheWay):
            sys.setprofile(before_call)
            try:
                result = OPERATIONS[operation](trees)
            finally:
                sys.setprofile(None)
        assert "secret" not in str(result) and trees.is_untouched
        if next(calls) <= moment:
            break
    assert moment > 5


@pytest.fixture
def confine(root, trees):
    usual = {"workspace": trees.work, "writable": True, "hidden": (root / "ours",), "scratch": root / "ours/scratch"}
    return lambda **more: Confinement(**usual | more)


@linux
@pytest.mark.parametrize("binds_descriptors", [True, False])
@pytest.mark.parametrize("kind", ["extra_writable", "protected"])
@pytest.mark.parametrize("name", NAMES)
async def test_no_command_starts_once_its_path_is_a_link(trees, confine, monkeypatch, name, kind, binds_descriptors):
    if not binds_descriptors:
        monkeypatch.setattr(bubblewrap, "binds_descriptors", lambda _: False)
    confinement = confine(**{kind: (trees.file,)})
    assert (await run("echo x > a/b/file", trees.work, confinement))[0] == (kind == "protected")
    trees.swap(name)
    with pytest.raises(LinkInTheWay):
        await run("echo x > a/b/file", trees.work, confinement)
    assert trees.is_untouched


@linux
async def test_a_swap_as_the_sandbox_starts_opens_nothing_else(root, trees, confine, monkeypatch):
    (approved := root / "out").mkdir()
    family = commands.Family

    def swap_and_start(argv, **options):
        if not bubblewrap.binds_descriptors(argv[0]):
            pytest.skip("this bubblewrap has no --bind-fd")
        approved.rename(root / "moved")
        approved.symlink_to(trees.elsewhere)
        return family(argv, **options)

    monkeypatch.setattr(commands, "Family", swap_and_start)
    await run("touch ../out/a/new ../elsewhere/a/new", trees.work, confine(extra_writable=(approved,)))
    assert trees.is_untouched


@linux
async def test_a_command_inherits_no_descriptor_and_we_keep_none(trees, confine):
    confinement = confine(protected=(trees.file,))
    await run("true", trees.work, confinement)
    ours = len(os.listdir("/proc/self/fd"))
    # No pipeline, since a program that is still starting has its libraries open.
    _, opened = await run("readlink /proc/[0-9]*/fd/*", trees.work, confinement)
    assert {name for name in opened.splitlines() if name.startswith("/")} == {"/dev/null"}
    assert len(os.listdir("/proc/self/fd")) == ours


@linux
async def test_links_left_in_the_scratch_folder_are_not_followed(root, trees, confine):
    (root / ".cargo").mkdir()
    (root / ".cargo/config.toml").touch()
    confinement = confine(network=True)
    await run("true", trees.work, confinement)
    (confinement.cache / "cargo_home").rename(confinement.cache / "moved")
    (confinement.cache / "cargo_home").symlink_to(trees.elsewhere / "a/new")
    for folder in list(confinement.temporary.iterdir()):
        folder.rename(folder.with_name(f"{folder.name}-moved"))
        folder.symlink_to(trees.elsewhere / "a/new")
    assert await run("touch $TMPDIR/x", trees.work, confinement) == (0, "")
    assert trees.is_untouched
