"""One view of all agents, and one steer for several."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
from attrs import evolve

from acp_server.agent.overview import IDLE_AT_ONCE
from acp_server.config.paths import Folders
from acp_server.protocol.events import ApprovalRequested
from acp_server.store.log import Log
from tests.fleet.fleets import Fleet
from tests.fleet.nats_servers import NatsServer, until
from tests.support.command_line import read_events
from tests.support.editing import write
from tests.support.isolation import repository
from tests.support.model import PATIENCE, Call, Gate, Usage, shell
from tests.support.terminal import CTRL_C, DOWN, ENTER, Terminal

APPLIED = {"applied": True}
warm = pytest.mark.usefixtures("warm_host")


def held(acp, task, *replies):
    """Start a session, and let it get as far as a gate after these replies."""
    acp.model.script(*replies, gate := Gate())
    session_id = acp.json("start", task)["sessionId"]
    assert gate.reached.wait(PATIENCE)
    return session_id, gate


def asking(acp, task):
    acp.model.script(Call("spawn_agent", {"name": "scout", "task": "look around"}))
    waits = Gate()
    acp.model.policy = lambda request: (
        shell("uname", network=True) if request.count("look around") else waits if request.results else None
    )
    session_id = acp.json("start", task)["sessionId"]
    acp.until(session_id, ApprovalRequested)
    assert waits.reached.wait(PATIENCE)
    acp.model.policy = None
    return session_id


def test_the_list_has_every_hosts_sessions_with_their_figures_and_those_that_ask_first(acp):
    Path(acp.env["ACP_HOME"]).mkdir(exist_ok=True)
    Path(acp.env["ACP_HOME"], "config.toml").write_text("[profiles.p]\nprice = {input = 1, output = 10}\n")
    acp.env["ACP_PROFILE"] = "p"
    (acp.work / "old.txt").write_text("one\ntwo\n")
    asker = asking(acp, "the first")
    acp.model.script(
        [shell("sed -i s/two/2/ old.txt"), write("new.txt", "a\nb\n"), Usage(1000, 24_900)], gate := Gate()
    )
    acp.spawn("run", "the second")
    assert gate.reached.wait(PATIENCE)
    (elsewhere,) = (host for host in acp.hosts() if not host.shared)
    acp.model.script(["Done.", Usage(1000, 49_900)])
    acp("run", "the third")

    terminal = Terminal(acp, "sessions", "--watch", columns=100)
    rows = (
        rf"{asker[:6]}  the first +workspace .*Needs an answer",
        r"└ scout: look around +workspace .*Needs an answer",
        r"the second +workspace  \+3 −1  \$0\.25 +\w.*",
        r"the third +workspace +\$0\.50 +Idle, \d+ \w+ ago",
    )
    terminal.until(lambda: re.search(r"\n\w{6}  ".join(rows), terminal.text))
    lines = acp.spawn("sessions", "--watch", "--json").stdout
    acp("interrupt", "-s", asker)
    os.kill(elsewhere.pid, signal.SIGKILL)
    terminal.until(lambda: re.search("the first .*Interrupted", terminal.text) and "Crashed" in terminal.text)
    read_events(lines, lambda found: "Crashed" in [each["label"] for each in found["sessions"]])
    terminal.type(CTRL_C)
    assert terminal.exit_code() == 0 and terminal.raw.endswith(b"\x1b[?1049l")

    third = acp.json("sessions")["sessions"][0]
    assert (third["title"], third["costUsd"]) == ("the third", 0.5)
    fork = acp.json("fork", "-s", third["sessionId"])["sessionId"]
    assert "costUsd" not in next(each for each in acp.json("sessions")["sessions"] if each["sessionId"] == fork)


def test_a_long_list_reads_few_logs_and_none_twice(acp):
    acp.model.script(write("new.txt", "a\n"), "Done.")
    acp("run", "a task")
    folder = Folders.find(acp.env).of_workspace(acp.work)
    log = Log(folder)
    (row,) = log.sessions()
    failure = {"sessionId": "", "seq": 1, "type": "turnEnded", "outcome": "failed"}
    records = [evolve(log.records(row.id, 1, 0, 1)[0], seq=1, is_event=True, body=json.dumps(failure, separators=",:"))]
    for number in range(1000):
        log.append(evolve(row, id=f"{number:012}", updated=number + 1), records, [], durable=False)
    log.close()
    (folder / "tallies-1.json").write_text("[damaged")

    def read_so_far():
        with acp.client() as client:
            first, *others = client.sessions(overview=True).sessions
        assert len(others) == 1000
        return first.changes, sum(each.label == "Failed" for each in others)

    assert read_so_far()[1] < IDLE_AT_ONCE
    while not (before := read_so_far())[0]:
        pass
    acp("shutdown")
    (acp.work / "new.txt").unlink()
    after = read_so_far()
    assert after[0] == before[0] and before[0].added == 1 and before[1] <= after[1] <= before[1] + IDLE_AT_ONCE


def listed(acp, session_id, **expected):
    """Its row, once that has these values: the figures can lag."""

    def row():
        found = next(each for each in acp.json("sessions")["sessions"] if each["sessionId"] == session_id)
        return all(found.get(name) == value for name, value in expected.items()) and found

    return until(row, f"row with {expected}")


@warm
def test_a_plan_needs_an_answer_for_as_long_as_it_waits(acp):
    acp.model.script("1. Look\n2. Change")
    planner = acp.json("start", "--plan", "the planner")["sessionId"]
    acp("wait", "-s", planner)
    held(acp, "a later task")

    def waits(is_so):
        assert ("proposal" in acp.json("status", "-s", planner)) == is_so
        listed(acp, planner, label="Plan needs an answer" if is_so else "Idle", needsAnswer=is_so or None)
        assert acp("sessions").stdout.startswith(planner[:6]) == is_so

    waits(True)
    with acp.client() as client:
        accepted = client.proceed(session_id=planner).message.id
        client.wait(planner)
        waits(False)
        client.rewind(session_id=planner, message_id=accepted)
        waits(True)
        client.redo(session_id=planner)
        waits(False)


@warm
def test_a_goal_takes_a_session_past_its_plan_only_once_the_model_has_replied(acp):
    acp.model.script("1. Look\n2. Change")
    planner = acp.json("start", "--plan", "the planner")["sessionId"]
    acp("wait", "-s", planner)

    for replies, waits in [((), True), ((shell("true"),), False)]:
        acp.model.script(*replies, gate := Gate())
        acp("goal", "-s", planner, f"a goal of {len(replies)} steps")
        assert gate.reached.wait(PATIENCE)
        acp("interrupt", "-s", planner)
        assert ("proposal" in acp.json("status", "-s", planner)) == waits
        listed(acp, planner, activity="idle", needsAnswer=waits or None)


@warm
def test_a_crash_in_a_turn_that_began_over_a_plan_is_listed_as_a_crash(acp):
    acp.model.script("1. Look\n2. Change", ["Some text ", gate := Gate()])
    planner = acp.json("start", "--plan", "the planner")["sessionId"]
    acp("wait", "-s", planner)
    acp("goal", "-s", planner, "a goal")
    assert gate.reached.wait(PATIENCE)
    acp.kill_host()
    listed(acp, planner, label="Crashed", needsAnswer=None)


def follow_an_apply(acp, model, session_id):
    """The session's first turn writes one file."""
    one, two = ({"files": count, "added": count, "removed": 0} for count in (1, 2))
    acp("wait", "-s", session_id)
    listed(acp, session_id, changes=one)
    for verb, counts in [("apply", one | APPLIED), ("undo", one), ("apply", one | APPLIED)]:
        acp(verb, "-s", session_id)
        listed(acp, session_id, changes=counts)
    assert "+1 −0 applied" in acp("sessions").stdout
    model.script(write("more.txt", "b\n"), "Written.")
    acp("queue", "-s", session_id, "more")
    acp("wait", "-s", session_id)
    listed(acp, session_id, changes=two)


def test_the_list_says_whether_all_of_an_isolated_sessions_work_is_applied(acp):
    repository(acp.work)
    acp.model.script(write("new.txt", "a\n"), "Written.")
    follow_an_apply(acp, acp.model, acp.json("start", "--isolate", "apart")["sessionId"])


def test_the_list_says_the_same_of_a_fleet_and_of_its_plans(root):
    with NatsServer(root / "nats") as server, Fleet(root, server.url) as fleet:
        fleet.worker()
        fleet.model.script("1. Write it")
        session_id = fleet.start("far away", "--plan")
        listed(fleet.acp, session_id, label="Plan needs an answer", needsAnswer=True)
        fleet.model.script(write("new.txt", "a\n"), "Written.")
        fleet.acp("proceed", "-s", session_id)
        fleet.acp("wait", "-s", session_id)
        listed(fleet.acp, session_id, label="Idle", needsAnswer=None, place="fleet")
        follow_an_apply(fleet.acp, fleet.model, session_id)


@warm
def test_one_steer_goes_to_several_with_a_result_for_each(acp):
    acp.model.script("Done.")
    idle = acp.json("start", "finished")["sessionId"]
    acp("wait")
    assert "no turn is running" in acp("steer", "--all-running", "lost", code=1).stderr
    (one, _), (two, _) = held(acp, "task one"), held(acp, "task two")
    assert "has no session 'nobody'" in acp("steer", "-s", one, "-s", "nobody", "lost", code=1).stderr

    acp.model.script(Gate(), Gate())
    for _ in range(2):
        sent = acp.json("steer", "--all-running", "--message-id", "mine", "use tabs", "--protect", "docs/")["results"]
        assert {each["receipt"]["message"]["id"] for each in sent} == {f"mine:{one}", f"mine:{two}"}
    assert [acp.model.request(index).count("use tabs") for index in (3, 4)] == [1, 1]

    lines = acp("steer", "-s", idle[:6], "-s", two, "-s", two, "and spaces", code=1).stdout.splitlines()
    assert lines[0].startswith(f"{idle[:6]} finished: not sent: no turn")
    assert len(lines) == 2 and lines[1].startswith(f"{two[:6]} task two: steer ")
    assert acp.model.hears("and spaces").count("task two")
    assert not any(request.count("lost") for request in acp.model.requests)


@warm
def test_the_terminals_list_is_live_and_keeps_the_choice_on_its_row(acp):
    held(acp, "task one", write("new.txt", "a\n"))
    held(acp, "task two")
    terminal = Terminal(acp)
    terminal.shows("Enter sends")
    terminal.type("/sessions --watch", ENTER)
    terminal.shows("workspace · +1 −0")
    terminal.type(DOWN)
    terminal.shows("❯ task one")
    asking(acp, "task three")
    terminal.until(
        lambda: re.search(r"task three .*Needs an answer.*\n.*└ scout.*\n.*two.*\n❯ task one", terminal.text)
    )
    terminal.type(ENTER)
    terminal.shows("write_file new.txt")
    terminal.type("/steer --all-running run git fetch --all", ENTER)
    for title in ("one", "two", "three"):
        terminal.shows(f"task {title}: steer")
    acp.model.hears("run git fetch --all")


@warm
def test_the_terminal_starts_an_isolated_task_beside_a_running_one_and_applies_it(acp):
    repository(acp.work)
    at_home, gate = held(acp, "task one")
    terminal = Terminal(acp, "attach", at_home)
    terminal.shows("Enter steers")
    acp.model.script(write("new.txt", "a\n"), "Written.")
    terminal.type("/new --isolate task two", ENTER)
    terminal.shows("Written.")
    terminal.until(lambda: terminal.bottom.startswith("idle") and "worktree" in terminal.bottom)
    assert not (acp.work / "new.txt").exists() and not gate.hung_up.is_set()
    terminal.type("/sessions", ENTER, "/diff", ENTER, "/apply", ENTER)
    terminal.until(lambda: re.search(r"task two +worktree(.|\n)*\n\+a\n(.|\n)*Wrote new.txt", terminal.text))
    assert (acp.work / "new.txt").read_text() == "a\n"


def test_the_terminal_starts_a_task_on_the_fleet_and_a_watcher_outlasts_its_server(root):
    with NatsServer(root / "nats") as server, Fleet(root, server.url) as fleet:
        fleet.model.script(write("new.txt", "a\n"), "Written.")
        terminal, watcher = Terminal(fleet.acp, "--shared"), Terminal(fleet.acp, "sessions", "--watch")
        terminal.shows("Enter sends")
        terminal.type("/new --fleet far away", ENTER)
        watcher.shows("far away  fleet  Waiting for a worker")
        worker = fleet.worker()
        terminal.shows("Written.")
        terminal.until(lambda: terminal.bottom.startswith("idle") and "fleet" in terminal.bottom)
        terminal.type("/apply", ENTER)
        terminal.shows("Wrote new.txt")
        watcher.shows("+1 −0")
        worker.stop()
        server.kill()
        watcher.until(lambda: "not up to date" in watcher.text and "far away" in watcher.text)
