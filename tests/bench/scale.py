"""Ours at ten times the usual size, and at rest: `python -m tests.bench.scale [PART ...]`. It needs Linux."""

import argparse
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from acp_server.client.launch import greet, initialize_request
from tests.bench import measures
from tests.bench.agents import Acp
from tests.bench.measures import begin_turn, figure, print_table, scratch, since, spread
from tests.support.model import PATIENCE, PROVIDERS, Pause

PING_SECONDS = 0.01


class Sizes(NamedTuple):
    steps: tuple[int, ...] = (100, 1_000, 10_000)
    sessions: tuple[int, ...] = (10, 100)
    output_bytes: int = 100_000_000
    seconds: float = 5
    samples: int = 20
    providers: tuple[str, ...] = PROVIDERS


def _timed(acp, verb, **params):
    began = time.perf_counter()
    acp.answer(acp.tell(verb, **params))
    return since(began, acp.heard_at)


def _scheduled(*processes):
    """By thread, seconds on a core and how often it was given one. The usual counters tick only every 10 ms."""
    tasks = (task for process in processes for task in Path(f"/proc/{process.pid}/task").iterdir())
    counts = {task: (task / "schedstat").read_text().split() for task in tasks}
    return {task: (int(count[0]) / 1e9, int(count[2])) for task, count in counts.items()}


def _scheduled_since(before, *processes):
    """An idle worker thread may have ended meanwhile, and taken its counts with it."""
    now = _scheduled(*processes)
    return [sum(now[task][n] - before.get(task, (0, 0))[n] for task in now) for n in (0, 1)]


def _ping_until(is_over, ping):
    answers = [ping()]
    while not is_over():
        time.sleep(PING_SECONDS)
        answers.append(ping())
    return answers


def _initialize(acp):
    socket, hello, began = acp.socket, initialize_request(acp.work, {}), time.perf_counter()
    with greet(socket, hello):
        return since(began)


def _load(acp, seq):
    """In a new host: how long the session takes to load, and the longest that another client waits meanwhile."""
    session = acp.session
    acp.stop()
    acp.open()
    acp.session = session
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(_timed, acp, "attach", afterSeq=seq)
        waits = _ping_until(loading.done, lambda: _initialize(acp))
    return loading.result(), max(waits)


def long_session(acp, sizes):
    rows, stored = [], 0
    for steps in sizes.steps:
        measures.shell_steps(acp, steps - stored)
        step_times, stored = measures.shell_steps(acp, sizes.samples), steps + sizes.samples
        steer_times = [measures.steer_in_stream(acp) for _ in range(sizes.samples)]
        request = begin_turn(acp)
        acp.turn_end()
        memory = acp.resident_mib()
        with acp.guest() as guest:
            attach = _timed(guest, "attach")
        seq = acp.answer(acp.tell("status"))["seq"]
        figures = map(figure, [memory, attach, *_load(acp, seq)])
        rows.append([f"{steps:,}", f"{request.size / 1e6:.2f}", spread(steer_times), spread(step_times), *figures])
    head = ["Stored steps", "Request, MB", "Steer, ms", "Shell step, ms", "Memory, MiB", "Attach, replaying all, ms"]
    return [*head, "Load, ms", "Longest wait of others during the load, ms"], rows


def rewind_and_fork(acp, sizes):
    measures.shell_steps(acp, sizes.steps[-1])
    message = acp.answer(acp.tell("start", input="One more"))["message"]["id"]
    acp.turn_end()
    rows = []
    for verb, params in [("fork", {}), ("rewind", {"messageId": message}), ("redo", {}), ("fork", {})]:
        with ThreadPoolExecutor() as pool:
            working = pool.submit(_timed, acp, verb, **params)
            waits = _ping_until(working.done, lambda: _initialize(acp))
        rows.append([f"{sizes.steps[-1]:,}", verb, figure(working.result()), figure(max(waits))])
    return ["Stored steps", "Request", "Its time, ms", "Longest wait of others, ms"], rows


def _steer_each(acp, sessions, count):
    for number in range(count):
        acp.session = sessions[number % len(sessions)]
        yield measures.time_steer(acp)


def _count_deltas(acp, began, seconds):
    count = 0
    while acp.event("itemDelta") and acp.heard_at < began + seconds:
        count += acp.heard_at > began
    return count


def many_sessions(acp, sizes):
    rows, sessions = [], []
    reply = measures.stream(10 * PATIENCE)
    acp.model.policy = lambda _: reply
    for count in sizes.sessions:
        while len(sessions) < count:
            acp.new_session()
            begin_turn(acp)
            sessions.append(acp.session)
        steer_times = list(_steer_each(acp, sessions, sizes.samples))
        before, began = _scheduled(acp.host), time.perf_counter()
        time.sleep(sizes.seconds)
        load = _scheduled_since(before, acp.host)[0] / sizes.seconds
        rate = _count_deltas(acp, began, sizes.seconds) / sizes.seconds
        rows.append([count, f"{rate:,.0f}", f"{load:.0%}", spread(steer_times), figure(acp.resident_mib())])
    return [
        "Sessions streaming",
        "Deltas a second, at the client",
        "Host's use of a core",
        "Steer, ms",
        "Memory, MiB",
    ], rows


def _peak_mib(process):
    return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def large_output(acp, sizes):
    measures.shell_steps(acp, 1)
    peak, flood = _peak_mib(acp.host), "yes a line of output, about as long as that of a compiler or a test runner"
    before = begin_turn(acp, [acp.shell(f"{flood} | head -c {sizes.output_bytes}")])
    after = acp.model.next_request()
    acp.turn_end()
    added, steer_times = _peak_mib(acp.host) - peak, []
    for _ in range(sizes.samples):
        begin_turn(acp, [acp.shell(flood)], [Pause(PATIENCE)])
        acp.event("itemDelta")
        steer_times.append(measures.steer(acp))
    figures = [sizes.output_bytes / 1e6, since(before.ended_at, after.at), added, (after.size - before.size) / 1e3]
    head = [
        "Output, MB",
        "Step, ms",
        "Added to peak memory, MiB",
        "Sent to the model, kB",
        "Steer in endless output, ms",
    ]
    return head, [[*map(figure, figures), spread(steer_times)]]


def _rest(acp, seconds):
    time.sleep(seconds / 5)  # the last event's work ends
    before = _scheduled(*acp.roots())
    time.sleep(seconds)
    busy, wakes = _scheduled_since(before, *acp.roots())
    return [f"{busy * 1000:.2f}", wakes]


def idle(acp, sizes):
    measures.shell_steps(acp, 1)
    rows = [["Between turns", *_rest(acp, sizes.seconds)]]
    waits = {"Waiting for the model": Pause(PATIENCE), "Waiting for a command": acp.shell(f"sleep {PATIENCE}")}
    for title, step in waits.items():
        begin_turn(acp, [step])
        rows.append([title, *_rest(acp, sizes.seconds)])
        acp.interrupt()
        acp.turn_end()
    return [f"Host and relay, for {sizes.seconds:g} s", "CPU, ms", "Wake-ups"], rows


def _acp_steer(acp):
    command, began = [acp.program, "steer", measures.unique("Use tabs")], time.perf_counter()
    with subprocess.Popen(command, cwd=acp.work, env=acp.env, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"Steer")
        return since(began)


def command_line(acp, sizes):
    acp.model.policy = lambda _: [Pause(PATIENCE)]
    begin_turn(acp)
    return ["`acp steer`, from exec to receipt, ms"], [[spread([_acp_steer(acp) for _ in range(sizes.samples)])]]


def _before_first_request(acp, provider):
    acp.stop()
    acp.env |= {"ACP_MODEL": f"{provider}/scripted", "ACP_BASE_URL": acp.model.base_url(provider)}
    has_asked = threading.Event()
    acp.model.policy = lambda _: has_asked.set() or [Pause(PATIENCE)]

    def ping():
        # Its condition never comes true, so it can always be taken back. Else the inbox would fill.
        key = measures.unique("steer")
        receipt = _timed(acp, "steer", input="Use tabs", messageId=key, when={"commandFailed": True})
        acp.answer(acp.tell("withdraw", messageId=key))
        return receipt, _initialize(acp)

    acp.open()
    began = time.perf_counter()
    acp.start("Do the task")
    receipts, hellos = zip(*_ping_until(has_asked.is_set, ping), strict=True)
    return [f"{provider}/", figure(since(began)), len(receipts), spread(receipts), spread(hellos)]


def first_turn(acp, sizes):
    head = [
        "Provider",
        "To the first request, ms",
        "Samples",
        "A steer's receipt, ms",
        "Another client's `initialize`, ms",
    ]
    return head, [_before_first_request(acp, provider) for provider in sizes.providers]


PARTS = {
    part.__name__: part
    for part in (long_session, rewind_and_fork, large_output, idle, command_line, many_sessions, first_turn)
}


def run(part, sizes):
    """A table's head and rows."""
    with scratch() as root, Acp(root) as acp:
        acp.open()
        return part(acp, sizes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--steps", type=int, nargs="+", default=Sizes().steps)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    print("A pair is median / p99.\n")
    for name in options.parts or PARTS:
        print_table(*run(PARTS[name], Sizes(steps=options.steps)))


if __name__ == "__main__":
    main()
