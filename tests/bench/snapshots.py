"""What snapshots cost: `python -m tests.bench.snapshots [--files N ...] [--scan] [--git KIND]`, or `--growth`."""

import argparse
import asyncio
import contextlib
import itertools
import os
import statistics
import tempfile
import time
from pathlib import Path

import pathspec  # noqa: F401 (a host imports it once, at its first ignore file, and that is not what is measured)
import psutil

from acp_server.workspace.snapshots import inotify, recorder
from acp_server.workspace.snapshots.database import LOANS_NAME
from tests.support.changes import open_desk

FILES_PER_FOLDER = 20
IGNORES = "".join(f"*.kind{number}\nfolder{number}/\n" for number in range(50))


def name_of(number):
    folder = number // FILES_PER_FOLDER
    return f"package{folder // 50}/module{folder % 50}/file{number}.py"


def content_of(number):
    return "".join(f"value_{line} = compute({number}, {line})\n" for line in range(120))


def spread(seconds):
    ordered = sorted(seconds)
    return f"median {statistics.median(ordered) * 1e3:.2f} ms, p99 {ordered[len(ordered) * 99 // 100] * 1e3:.2f} ms"


async def first_step(desk):
    """How long the baseline takes, and how late the event loop wakes meanwhile."""
    started, delays = time.perf_counter(), []
    desk.changes.warm()
    ready = asyncio.create_task(desk.changes.before_command(desk.stamp()))
    while not ready.done():
        asleep = time.perf_counter()
        await asyncio.sleep(0.001)
        delays.append(time.perf_counter() - asleep - 0.001)
    desk.changes.after_command(ready.result())
    return f"{time.perf_counter() - started:.2f} s; event loop late by {spread(delays)}"


async def warm_steps(desk, files_changed, count):
    costs = []
    for step in range(count):
        started = time.perf_counter()
        async with desk.command("python -m pytest -q package0/module0 > /dev/null"):
            working = time.perf_counter()
            for number in range(files_changed):
                desk.write(name_of(number), f"{content_of(number)}# {files_changed} {step}\n")
            started += time.perf_counter() - working
        costs.append(time.perf_counter() - started)
    return spread(costs)


def fill(desk, files, objects):
    desk.write(".gitignore", IGNORES)
    for number in range(files):
        desk.write(name_of(number), content_of(number))
    if objects:
        desk.git("init")
        desk.git("-c", "core.compression=1", "add", ".")
        desk.git("-c", "gc.auto=0", "-c", "maintenance.auto=false", "commit", "-qm", "all")
    if objects == "packed":
        desk.git("repack", "-adq", "--window=0")


async def background_copy(desk, steps):
    started = time.perf_counter()
    if (desk.state / LOANS_NAME).exists():
        print("  step that changes no file, beside the copy:", await warm_steps(desk, 0, steps))
        while (desk.state / LOANS_NAME).exists():
            await asyncio.sleep(0.05)
        print(f"  copy in the background: {time.perf_counter() - started:.1f} s")


async def measure(folder, files, steps, objects):
    async with open_desk(folder) as desk:
        fill(desk, files, objects)
        memory = psutil.Process().memory_info().rss
        print(f"{files:,} files")
        print("  first baseline:", await first_step(desk))
        await background_copy(desk, steps)
        for files_changed in (0, 1, 10):
            print(f"  step that changes {files_changed} files:", await warm_steps(desk, files_changed, steps))
        print(f"  memory added: {(psutil.Process().memory_info().rss - memory) / 2**20:.1f} MiB")
        await desk.restart()
        print("  baseline after a restart:", await first_step(desk))
        print(f"  store: {sum(path.stat().st_size for path in desk.state.iterdir()) / 2**20:.1f} MiB")
        print("  step that brings an earlier content back:", await warm_steps(desk, 1, steps))


async def cpu_of(awaitable):
    started = time.process_time()
    await awaitable
    return time.process_time() - started


async def rewritten(folder, rewrites, every):
    """The CPU of a diff and of an undo, after commands have changed every nth of 1,500 lines so often."""
    async with open_desk(folder) as desk:
        for step in range(rewrites + 1):
            text = "".join(f"value_{line} = {step * (line % every == 0)}\n" for line in range(1500))
            async with desk.command(turn=f"t{step}") if step else contextlib.nullcontext():
                desk.write("table.py", text)
        return await cpu_of(desk.diff()), await cpu_of(desk.undo())


async def generated(folder, files):
    """The CPU of recording that a command made so many files, and of undoing that."""
    async with open_desk(folder) as desk:
        await desk.edit("earlier.py", "1\n", turn="t0")
        watch = await desk.changes.before_command(desk.stamp())
        for number in range(files):
            desk.write(name_of(number), content_of(number))
        desk.changes.after_command(watch)
        costs = await cpu_of(desk.changes.settled()), await cpu_of(desk.undo(last_turn=True))
        assert list(desk.tree()) == ["earlier.py"]
        return costs


async def deleted(folder, commands):
    """The store's size in MiB after so many commands that each write 1 MiB of noise, and once the session is gone."""

    def size():
        return sum(path.stat().st_size for path in desk.state.iterdir()) / 2**20

    async with open_desk(folder) as desk:
        for _ in range(commands):
            async with desk.command():
                desk.write("noise", os.urandom(2**20))
        before = size()
        await desk.changes.forget_all_but(set)
        return before, size()


def in_new_folder(measurement, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(measurement(Path(folder).resolve(), *arguments))


def growth(rewrites=(10, 100), files=(3000, 30_000), commands=(20, 200)):
    for count, (every, what) in itertools.product(rewrites, ((1, "every line"), (3, "every third line"))):
        diff, undo = in_new_folder(rewritten, count, every)
        print(f"{count} rewrites of {what}: diff {diff:.2f} s, undo {undo:.2f} s")
    for count in files:
        recording, undo = in_new_folder(generated, count)
        print(
            f"{count:,} generated files: recording {recording:.2f} s, undo {undo:.2f} s ({undo / recording:.2f} times)"
        )
    for count in commands:
        before, after = in_new_folder(deleted, count)
        print(f"{count} MiB written: store {before:.1f} MiB, and {after:.2f} MiB once the session is deleted")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[100, 50_000])
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--scan", action="store_true", help="measure without inotify, as on macOS")
    parser.add_argument("--git", choices=["packed", "loose"], help="in a repository with such objects")
    parser.add_argument("--growth", action="store_true", help="measure the CPU of diff and undo after much work")
    options = parser.parse_args()
    if options.growth:
        growth()
        return
    if options.scan:
        recorder.open_hints = lambda on_activity: inotify.Hints()
    for files in options.files:
        in_new_folder(measure, files, options.steps, options.git)


if __name__ == "__main__":
    main()
