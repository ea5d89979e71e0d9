import os
import subprocess
import sys
import tracemalloc

import anyio
import psutil
import pytest

from acp_server.workspace.processes import descendants
from acp_server.workspace.processes.commands import end_orphans
from tests.support.commands import Started, run
from tests.support.server import is_alive

pytestmark = pytest.mark.anyio

# Each prints the id of a process that has left the shell behind in its own way.
ESCAPES = {
    "background": "sleep 600 & echo $!",
    "new session": "setsid sh -c 'echo $$; exec sleep 600' &",
    "double fork": "(setsid sh -c 'sleep 600 & echo $!' &)",
    "no environment": "(env -i setsid /bin/sh -c 'echo $$; exec sleep 600' &)",
    "ignores signals": "(sh -c 'trap \"\" TERM HUP INT; echo $$; exec sleep 600' &)",
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("echo out; echo err >&2; echo out; exit 3", (3, "out\nerr\nout\n")),
        ("kill -TERM $$", (143, "")),
        ("cat; read line; echo $?", (0, "1\n")),
        ("(: </dev/tty) 2>/dev/null || echo none", (0, "none\n")),
        ("echo $GIT_PAGER $GIT_TERMINAL_PROMPT; $EDITOR file", (1, "cat 0\n")),
        (r"printf 'a\377b\355\240\200\342\202'", (0, "a\ufffdb" + "\ufffd" * 4)),
        ("yes | head -n 1", (0, "y\n")),
    ],
)
async def test_exit_code_and_output(work, text, expected):
    assert await run(text, work, EDITOR="vi", GIT_PAGER="less") == expected


async def test_a_character_split_between_two_writes_survives(work):
    os.mkfifo(work / "gate")
    async with Started(r"printf 'a\342\202'; read _ < gate; printf '\254'", work) as started:
        await started.printed("a")
        (work / "gate").write_text("\n")
        await started.command.wait()
        assert "".join(started.pieces) == started.command.output.take(100) == "a€"


async def test_a_flood_is_capped_for_clients_and_kept_in_constant_memory(work):
    tracemalloc.start()
    async with Started("echo first; yes 0123456789 | head -c 100000000; echo last", work) as started:
        await started.command.wait()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    for text in ("".join(started.pieces), started.command.output.take(1000)):
        assert text.startswith("first\n") and text.endswith("last\n") and "characters left out" in text
    assert peak < 10_000_000


@pytest.mark.parametrize("shell_stays", [True, False])
@pytest.mark.parametrize("escape", ESCAPES)
async def test_stop_ends_every_descendant(work, escape, shell_stays):
    async with Started(f"{ESCAPES[escape]}\n{'sleep 600; touch after' * shell_stays}", work) as started:
        pid = int(await started.printed("\n"))
        if not shell_stays:
            assert await started.command.wait() == 0
        assert is_alive(pid)
    assert not psutil.pid_exists(pid)
    assert await started.command.wait() == (137 if shell_stays else 0)
    assert not (work / "after").exists()
    await started.command.stop()


async def test_stop_outruns_a_command_that_keeps_forking_even_in_a_cancelled_scope(work):
    before = psutil.Process().children(recursive=True)
    started = Started("for i in $(seq 300); do (setsid sleep 600 &); [ $i = 20 ] && echo going; done; wait", work)
    await started.printed("going")
    with anyio.CancelScope() as scope:
        scope.cancel()
        await started.command.stop()
    assert set(psutil.Process().children(recursive=True)) <= set(before)


async def test_other_commands_and_other_children_are_left_alone(work):
    with subprocess.Popen(["sh", "-c", "exit 7"]) as finished, subprocess.Popen(["cat"], stdin=subprocess.PIPE) as cat:
        os.waitid(os.P_PID, finished.pid, os.WEXITED | os.WNOWAIT)
        async with Started(ESCAPES["double fork"], work) as other:
            pid = int(await other.printed("\n"))
            await run(ESCAPES["double fork"], work)
            assert is_alive(pid) and cat.poll() is None
        assert finished.wait() == 7


async def test_an_orphan_that_ends_does_not_linger_as_a_zombie(work):
    async with Started(ESCAPES["double fork"], work) as started:
        pid = int(await started.printed("\n"))
        with anyio.fail_after(30):
            assert await run(f"kill {pid}; while kill -0 {pid} 2>/dev/null; do sleep 0.01; done", work) == (0, "")


async def test_nothing_leaks_from_commands_that_end_or_cannot_start(work):
    me = psutil.Process()
    before = me.num_fds(), len(me.children())
    for _ in range(50):
        assert await Started("true", work).command.wait() == 0
    for text, cwd in (("true", work / "missing"), ("echo \0", work), (": " + "x" * 3_000_000, work)):
        with pytest.raises(OSError):
            Started(text, cwd)
    assert me.num_fds() <= before[0] and len(me.children()) <= before[1]


async def test_without_adoption_descendants_are_found_by_their_variable(work, monkeypatch):
    monkeypatch.setattr(descendants, "_adopts_orphans", lambda: False)
    async with Started(f"{ESCAPES['double fork']}; sleep 600", work) as started:
        pid = int(await started.printed("\n"))
    assert not is_alive(pid) and await started.command.wait() == 137


CRASHING_HOST = """
import anyio, os, pathlib, sys
from tests.support.commands import Started
async def main():
    for owner in sys.argv[3:]:
        print(await Started(sys.argv[2], pathlib.Path(sys.argv[1]), owner=owner).printed("\\n"), flush=True)
    os._exit(1)
anyio.run(main)
"""


async def test_the_next_host_ends_one_owners_orphans(work, pytestconfig):
    owner, other = (os.urandom(4).hex() for _ in range(2))
    argv = [sys.executable, "-c", CRASHING_HOST, work, ESCAPES["double fork"], owner, other]
    orphan, spared = subprocess.run(argv, cwd=pytestconfig.rootpath, capture_output=True).stdout.split()
    async with Started("echo $$; sleep 600", work, owner=owner) as current:
        own = await current.printed("\n")
        await end_orphans(owner)
        survivors = [is_alive(pid) for pid in (orphan, spared, own)]
    await end_orphans(other)
    assert survivors == [False, True, True]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux widens pipes")
async def test_all_that_a_widened_pipe_holds_is_read_at_the_exit(work):
    script = "import fcntl, os; fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 2**20); os.write(1, b'x\\n' * 2**19)"
    async with Started(f'sleep 600 & exec {sys.executable} -c "{script}"', work) as started:
        os.waitid(os.P_PID, started.command.pids()[0], os.WEXITED | os.WNOWAIT)  # nothing is read meanwhile
        assert await started.command.wait() == 0
        assert len(started.command.output) == 2**20
