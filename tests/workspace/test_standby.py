"""The sandbox that waits for the next command."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress

import anyio
import psutil
import pytest
from attrs import evolve

from acp_server.workspace.processes.standby import Standby
from acp_server.workspace.sandbox.backend import Confinement
from acp_server.workspace.snapshots.activity import Activity
from tests.support.commands import Started, run
from tests.support.model import Gate, shell
from tests.support.server import HOLD, PATIENCE, is_alive

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only bubblewrap is started ahead")
WAS_AHEAD = "[[ $ACP_COMMAND == *:standby* ]] && echo ahead"


class Desk:
    def __init__(self, root, work):
        self.work, self.ours, self.standby = work, root / "ours", Standby("tests")
        (work / ".vscode").mkdir()
        self.ours.mkdir()
        self.confinement = Confinement(workspace=work, writable=True, hidden=(self.ours,), scratch=root / "scratch")

    async def run(self, text, **variables):
        outcome = await run(text, self.work, self.confinement, standby=self.standby, **variables)
        if waiting := self.standby._shell:
            await anyio.wait_readable(waiting.output)
        return outcome


@pytest.fixture
async def desk(root, work):
    desk = Desk(root, work)
    await desk.run("true")
    yield desk
    await desk.standby.dismiss()


@pytest.mark.anyio
@pytest.mark.parametrize(
    "text",
    [
        "env | grep -v ^ACP_COMMAND | sort; echo $- $0 $# $SHLVL; ls /proc/self/fd; trap; umask",
        "cat; echo 'a\\b  日本\n\n' >&2; exit 7\n\n",
        "if then",
        "-x",
        "kill -TERM $$",
        "printf %q '\x01a\x01\x01\x7f\udcff'",
    ],
)
async def test_a_command_runs_as_in_a_new_sandbox(desk, text):
    assert await desk.run(WAS_AHEAD) == (0, "ahead\n")
    waiting = desk.standby._shell
    async with Started(text, desk.work, desk.confinement, standby=desk.standby) as started:
        assert started.command._family is waiting.family
        outcome = await started.command.wait(), started.command.output.take(60_000)
    assert outcome == await run(text, desk.work, desk.confinement)


def made_anew(folder):
    shutil.rmtree(folder)
    folder.mkdir()
    (folder / "secret").write_text("secret")


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("change", "text"),
    [
        (lambda desk: made_anew(desk.work / ".vscode"), "touch .vscode/tasks.json"),
        (lambda desk: made_anew(desk.ours), "cat ../ours/secret"),
        (lambda desk: (desk.work / ".envrc").touch(), "echo x > .envrc"),
        (lambda desk: setattr(desk, "confinement", evolve(desk.confinement, writable=False)), "touch a"),
    ],
)
async def test_it_is_not_used_once_the_guards_would_differ(desk, change, text):
    change(desk)
    code, output = await desk.run(f"{WAS_AHEAD}; {text}")
    assert code and "ahead" not in output
    assert await desk.run(WAS_AHEAD) == (0, "ahead\n")


@pytest.mark.anyio
async def test_it_is_not_used_for_other_variables_a_long_line_or_after_a_grant(desk, root):
    assert await desk.run(f"{WAS_AHEAD}; echo $NEW", NEW="value") == (0, "value\n")
    assert await desk.run(f"{WAS_AHEAD}; echo {'x' * 5000} | wc -c", NEW="value") == (0, "5001\n")
    desk.confinement = evolve(desk.confinement, network=True)
    assert [await desk.run(WAS_AHEAD) for _ in range(2)] == [(1, "")] * 2


@pytest.mark.anyio
async def test_it_is_not_used_once_a_guarded_file_has_been_removed_and_linked_again(desk):
    (guarded := desk.work / ".envrc").touch()
    await desk.run("true")
    os.link(guarded, copy := desk.work / "copy")
    guarded.unlink()
    copy.rename(guarded)
    assert (await desk.run("echo x > .envrc"))[0] and not guarded.read_text()


@pytest.mark.anyio
async def test_it_is_not_used_once_another_session_has_emptied_the_temporary_folder(desk):
    await run('rmdir "$TMPDIR"', desk.work, desk.confinement)
    assert (await desk.run("mktemp"))[0] == 0


@pytest.mark.anyio
@pytest.mark.parametrize("then", ["true", "mkdir other; ln -s other old"])
async def test_it_makes_nothing_where_the_last_command_has_moved_a_guarded_path_from(desk, then):
    (desk.work / "old").mkdir()
    (desk.work / "old/.envrc").touch()
    assert await desk.run(f"mv old new; {then}") == (0, "")
    assert list(desk.work.glob("*/.envrc")) == [desk.work / "new/.envrc"]


@pytest.mark.anyio
async def test_none_waits_that_would_load_a_library_of_the_agents(desk):
    assert [await desk.run(WAS_AHEAD, LD_LIBRARY_PATH=str(desk.work)) for _ in range(2)] == [(1, "")] * 2


@pytest.mark.anyio
async def test_a_command_with_many_protected_paths_holds_no_descriptor_for_them(desk):
    for path in (paths := tuple(desk.work / str(number) for number in range(100))):
        path.touch()
    before, confinement = psutil.Process().num_fds(), evolve(desk.confinement, protected=paths)
    async with Started("sleep 600", desk.work, confinement, standby=desk.standby):
        assert psutil.Process().num_fds() < before + 10


@pytest.mark.anyio
async def test_its_end_is_not_taken_for_the_work_of_a_job(desk):
    activity, leader = Activity(), desk.standby._shell.family.leader
    activity.follow(frozenset({"job"}), frozenset(child.pid for child in psutil.Process().children()) - {leader})
    async with Started("echo ready; exec sleep 600", desk.work) as job:
        await job.printed("ready")
        with anyio.fail_after(PATIENCE):
            while not activity.was_idle(data_was_written=False):
                activity.sample()
                await anyio.sleep(0.01)
        await desk.standby.dismiss()
        assert activity.was_idle(data_was_written=True)


MOUNTING = """
import subprocess, sys, anyio, pathlib
from tests.workspace.test_standby import Desk

async def main(root, work):
    desk = Desk(root, work)
    await desk.run("true")
    subprocess.run(["mount", "-t", "tmpfs", "drive", root / "drive"], check=True)
    print(*await desk.run("touch ../drive/file"))
    await desk.standby.dismiss()

anyio.run(main, *map(pathlib.Path, sys.argv[1:]))
"""


def test_a_drive_that_is_mounted_while_it_waits_cannot_be_written(root, work, pytestconfig):
    (root / "drive").mkdir()
    # What is mounted there reaches its sandboxes, as under systemd, and never the machine.
    apart = ["unshare", "--map-root-user", "--mount", "unshare", "--mount", "--propagation", "shared"]
    if not shutil.which("unshare") or subprocess.run([*apart, "mount", "-t", "tmpfs", "drive", root]).returncode:
        pytest.skip("this user can mount nothing")
    command = [*apart, sys.executable, "-c", MOUNTING, root, work]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert "Read-only file system" in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("verb", "params"),
    [("configure", {"settings": {"permissions": "readOnly"}}), ("rule", {"input": "Leave it", "protect": ["kept"]})],
)
def test_a_mode_or_a_rule_that_comes_while_it_waits_binds_the_next_command(serve, work, verb, params):
    (work / "kept").write_text("as it was")
    write = shell("echo changed > kept")
    acp = serve([shell("true")], [gate := Gate(), write], [write], ACP_PERMISSIONS="workspace")
    acp.start()
    assert gate.reached.wait(PATIENCE)
    acp.call(verb, **params)
    gate.open()
    assert acp.outcome() == "completed" and (work / "kept").read_text() == "as it was"
    assert any("Read-only file system" in said.text for said in acp.model.requests[-1].history)


async def waiting_shells(host):
    """One is started only once the last command has wholly gone, which may be after the next request."""
    shells = []
    with anyio.fail_after(PATIENCE):
        while not shells:
            with suppress(psutil.NoSuchProcess):
                shells = [process.pid for process in host.children(recursive=True) if process.name() == "bash"]
            await anyio.sleep(0.01)
    return shells


@pytest.mark.anyio
async def test_it_ends_with_a_host_that_is_killed(serve):
    acp = serve([shell("true")], [gate := Gate()], ACP_PERMISSIONS="workspace")
    acp.start()
    assert gate.reached.wait(PATIENCE)
    shells = await waiting_shells(psutil.Process(acp.process.pid))
    acp.crash()
    with anyio.fail_after(PATIENCE):
        while any(map(is_alive, shells)):
            await anyio.sleep(0.01)


@pytest.mark.anyio
async def test_one_waits_while_the_model_writes_and_none_outlasts_the_turn(serve):
    acp = serve([shell("true")], [gate := Gate(), shell(HOLD)], ACP_PERMISSIONS="workspace")
    acp.start()
    assert gate.reached.wait(PATIENCE)
    host = psutil.Process(acp.process.pid)
    await waiting_shells(host)
    gate.open()
    acp.holding()
    acp.call("interrupt")
    assert acp.outcome() == "interrupted" and not host.children()
    acp.model.script([shell("true")], "Done.")
    acp.run()
    assert not host.children()
