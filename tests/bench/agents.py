"""An agent's process as the benchmarks drive it, and ours. Output is timed as it arrives, and parsed afterwards."""

import contextlib
import copy
import io
import itertools
import json
import os
import subprocess
import sys
import threading
import time
from abc import ABC, abstractmethod
from pathlib import Path
from queue import Empty, SimpleQueue

import psutil

from acp_server.client.frames import encode_frame, read_frame
from acp_server.client.launch import SharedHost, initialize_request
from tests.bench.timed_model import TimedModel
from tests.support.agents import spawn, wait
from tests.support.model import PATIENCE, shell

ACP = str(Path(sys.executable).with_name("acp"))
PROJECT_FILES = 100


class _Arrivals(io.RawIOBase):
    """A pipe that is always emptied. `at` is when the bytes that were last read from here had come."""

    def __init__(self, pipe):
        self.at = None
        self._chunks = SimpleQueue()
        threading.Thread(target=self._collect, args=[pipe], daemon=True).start()

    def _collect(self, pipe):
        with pipe:
            while chunk := pipe.read(io.DEFAULT_BUFFER_SIZE):
                self._chunks.put((time.perf_counter(), chunk))
        self._chunks.put((None, b""))

    def readable(self):
        return True

    def readinto(self, buffer):
        try:
            self.at, chunk = self._chunks.get(timeout=PATIENCE)
        except Empty:
            raise TimeoutError(f"the agent wrote nothing for {PATIENCE} s") from None
        buffer[: len(chunk)] = chunk
        return len(chunk)


class Agent(ABC):
    """It has a home, a small project and a model of its own, and nothing of our environment but `PATH`."""

    cuts_replies = True

    def __init__(self, root):
        self.home, self.work = root / "home", root / "work"
        self.home.mkdir(parents=True)
        self.work.mkdir()
        for number in range(PROJECT_FILES):
            (self.work / f"module{number}.py").write_text(f"value = {number}\n" * 100)
        self.model = TimedModel()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "LANG": "C.UTF-8"}
        self.process = None
        self._ids = itertools.count(1)

    @abstractmethod
    def open(self):
        """Spawn the process, and go as far as it takes for `start` to be allowed."""

    @abstractmethod
    def new_session(self): ...

    @abstractmethod
    def start(self, text): ...

    @abstractmethod
    def steer(self, text):
        """Like `interrupt`, it does not wait for an answer."""

    @abstractmethod
    def interrupt(self): ...

    @abstractmethod
    def turn_end(self):
        """Wait for the turn to end, and return when word of that came."""

    @abstractmethod
    def shell(self, command):
        """The model's call that runs a command."""

    def rule(self, text, protect):
        """An agent that has no rules gets only the words."""
        self.steer(text)

    def start_without_rule(self, text):
        self.start(text)

    def delegation(self, task):
        """The replies that start a sub-agent and wait for it, if it has any. One may be a function of the request."""
        return []

    def commit_project(self):
        git = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.org", "-c", "init.defaultBranch=main"]
        for words in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "Begin"]):
            subprocess.run([*git, *words], cwd=self.work, env=self.env, check=True)

    def spawn(self, *command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, cwd=self.work, env=self.env, bufsize=0, **pipes)
        self._arrivals = _Arrivals(self.process.stdout)
        self._output = io.BufferedReader(self._arrivals)

    def encode(self, message):
        return json.dumps(message).encode() + b"\n"

    def read(self, stream):
        return stream.readline()

    def send(self, message):
        self.process.stdin.write(self.encode(message))

    def wait(self, matches):
        """The next message that matches. Those before it are dropped."""
        while body := self.read(self._output):
            message = json.loads(body)
            if "error" in message:
                raise RuntimeError(f"{self.process.args} refused a request: {message}")
            if matches(message):
                return message
        raise RuntimeError(f"{self.process.args} has exited")

    @property
    def heard_at(self):
        """When the message that `wait` last returned had come."""
        return self._arrivals.at

    def post(self, method, params):
        self.send({"id": (key := next(self._ids)), "method": method, "params": params})
        return key

    def answer(self, key):
        return self.wait(lambda message: message.get("id") == key and "method" not in message)["result"]

    def request(self, method, params):
        return self.answer(self.post(method, params))

    def roots(self):
        return [psutil.Process(self.process.pid)]

    def resident_mib(self):
        total = 0
        for process in {member for root in self.roots() for member in (root, *root.children(recursive=True))}:
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total / 2**20

    def leave(self):
        """Close stdin, as an editor that quits does."""
        if process := self.process:
            self.process = None
            process.stdin.close()
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()

    def stop(self):
        """Leave nothing running."""
        self.leave()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self.model.close()


class Acp(Agent):
    """As the editors run it, through the relay to the shared host, unless `is_shared` is false."""

    def __init__(self, root, provider="chat", permissions="full", *, is_shared=True, program=ACP):
        super().__init__(root)
        self.env |= {
            "ACP_HOME": str(self.home / "acp"),
            "ACP_MODEL": f"{provider}/scripted",
            "ACP_BASE_URL": self.model.base_url(provider),
            "ACP_PERMISSIONS": permissions,
            "ACP_CONTEXT_WINDOW": "10000000",
        }
        self.is_shared, self.program = is_shared, program
        self.session = None
        self._shared = SharedHost(self.work, self.env)

    def encode(self, message):
        return encode_frame(message)

    def read(self, stream):
        return read_frame(stream)

    def open(self):
        self.spawn(self.program, "serve", *["--shared"] * self.is_shared)
        self.request("initialize", initialize_request(self.work, {})["params"])
        self.send({"method": "initialized", "params": {}})
        self.session = None

    @contextlib.contextmanager
    def guest(self):
        """Another client of the same shared host."""
        other = copy.copy(self)
        other.open()
        other.session = self.session
        try:
            yield other
        finally:
            other.leave()

    def new_session(self):
        self.session = None

    def tell(self, verb, **params):
        return self.post(f"agent/{verb}", {"sessionId": self.session, **params})

    def start(self, text):
        self.session = self.answer(self.tell("start", input=text))["sessionId"]

    def steer(self, text):
        self.tell("steer", input=text)

    def interrupt(self):
        self.tell("interrupt")

    def rule(self, text, protect):
        self.tell("steer", input=text, protect=[protect], messageId="rule")

    def start_without_rule(self, text):
        self.answer(self.tell("lift", messageId="rule"))
        self.start(text)

    def delegation(self, task):
        return [[spawn("helper", task=task)], [wait("helper")]]

    def event(self, kind, **fields):
        wanted = {"type": kind, **fields}.items()
        return self.wait(lambda message: wanted <= message.get("params", {}).items())["params"]

    def turn_end(self):
        ending = self.event("turnEnded", sessionId=self.session)
        assert ending["outcome"] != "failed", ending
        return self.heard_at

    def shell(self, command):
        return shell(command)

    @property
    def socket(self):
        return self._shared.find().socket

    @property
    def host(self):
        return psutil.Process(self._shared.find().pid if self.is_shared else self.process.pid)

    def roots(self):
        return [*super().roots(), self.host]

    def stop(self):
        self.leave()
        if host := self._shared.find():
            process = psutil.Process(host.pid)
            self._shared.stop(host, if_idle=False)
            # Its lock goes first, and Python's own exit would then share the machine with the next measure.
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(1)
