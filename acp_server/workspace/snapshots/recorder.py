"""Finds what changed around each command, and journals it.

The index and the list of running commands are shared, so whichever host notices a change credits the right command.
"""

import os
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from attrs import astuple, define, evolve

from acp_server.workspace.files import disk
from acp_server.workspace.snapshots.activity import our_children
from acp_server.workspace.snapshots.attribution import Author, may_be_users, record_of_unseen, records_of
from acp_server.workspace.snapshots.borrowing import Borrowing
from acp_server.workspace.snapshots.database import FAILURES, Database
from acp_server.workspace.snapshots.editing import SavedForm
from acp_server.workspace.snapshots.index import Entry, Index, signature_of
from acp_server.workspace.snapshots.inotify import Hints, open_hints
from acp_server.workspace.snapshots.journal import Journal, Record, Run, Source, Stamp
from acp_server.workspace.snapshots.mentions import Mentions
from acp_server.workspace.snapshots.origins import INCOMPLETE, Origins
from acp_server.workspace.snapshots.plan import Move
from acp_server.workspace.snapshots.presence import Presence
from acp_server.workspace.snapshots.repository import Refs, Repository, Tracked
from acp_server.workspace.snapshots.scanner import Difference, Progress, Sweep
from acp_server.workspace.snapshots.scope import is_cache
from acp_server.workspace.snapshots.version import DEFAULT_MODE, MAX_REVIEWED_BYTES, Version, read_version, status_of

SLICE_SECONDS = 0.01
REFS_MOVED = "a command made a commit, changed the checkout or used the stash, and undo only changes files"


@define
class _Running:
    author: Author
    refs: Refs | None
    store_mark: int
    bystanders: frozenset[int]
    has_started: bool = False


class Recorder:
    def __init__(
        self,
        workspace: Path,
        folder: Path,
        hidden: Sequence[Path],
        database: Database,
        presence: Presence,
        borrowing: Borrowing,
    ) -> None:
        self._workspace = workspace
        self._hidden = [path.resolve() for path in (folder, *hidden)]
        self._database = database
        self._presence = presence
        self._borrowing = borrowing
        self._index = Index(database)
        self._journal = Journal(database)
        self._origins = Origins(database)
        self._tracked = Tracked(workspace)
        self._hints: Hints | None = None
        self._generation = 0
        self._sweep: Generator[Difference | None, None, None] | None = None
        self._scanner: Sweep | None = None
        self._look_again: set[str] = set()
        self._running: dict[str, _Running] = {}
        self._last_ended = 0.0
        # With when each began.
        self._users_commands: dict[str, float] = {}
        self._saves: dict[str, str] = {}
        self._not_by_commands: set[str] = set()
        self._made_outside: set[str] = set()

    def advance_baseline(self) -> Progress | None:
        """Do a short slice of the first sweep, so that other work can come between. `None` once it is done."""
        if self._hints is None or self._sweep:
            with self._slice() as is_done:
                if is_done:
                    self._borrowing.note_baseline()
                else:
                    self._database.show_progress()
        return self._scanner.progress if self._scanner else None

    def refresh_tracked(self) -> None:
        if self._tracked.refresh():
            self._look_again.update(self._index.left_out())

    def begin(self, command_id: str, stamp: Stamp, text: str) -> None:
        with self._caught_up():
            mentions = Mentions(text, self._workspace, self._hidden, self._index)
            author = Author(command_id, stamp, time.time(), False, None, mentions)
            row = (command_id, self._presence.name, author.started, *astuple(stamp))
            self._database.execute("INSERT INTO commands VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            store_mark = self.store_mark()
            if mentions.reaches_out_of_view:  # After a kill, no sweep could tell what it took from there.
                run = Run(author.started, mentions.text, self._sources(mentions, with_folders=False), False)
                self._journal.put_run(command_id, stamp.session_id, run)
        if not self._running:
            self._saves.clear()
        bystanders = our_children() if any(each.author.is_job for each in self._running.values()) else frozenset()
        self._running[command_id] = _Running(author, self._refs(), store_mark, bystanders)
        self._follow_commands()
        self._presence.mark(time.time())

    def note_start(self, command_id: str, *, is_job: bool) -> None:
        running = self._running[command_id]
        running.has_started = True
        if is_job:
            running.author, running.refs = evolve(running.author, is_job=True), None
            self._database.execute("INSERT INTO jobs VALUES (?)", (command_id,))
        self._follow_commands()

    def end_if_quiet(self, command_id: str) -> bool:
        """Whether the command has left nothing to look at. If so, no host credits it with more, also after a kill.

        It never waits, and `end` must follow.
        """
        mentions, hints = self._running[command_id].author.mentions, self._hints
        if mentions and mentions.stays_in_view and hints and not (self._sweep or self._look_again) and hints.is_quiet():
            with suppress(OSError):
                self._presence.mark_ended(command_id)
                return True
        return False

    def end(self, command_id: str, *, was_quiet: bool = False) -> list[str]:
        """The paths that the command changed."""
        running = self._running[command_id]
        try:
            with self._database.transaction() if was_quiet else self._caught_up(command_id):
                records = self._journal.caused_by(command_id)
                self._conclude(running, records)
                self.abandon(command_id)
        except BaseException:
            self.abandon(command_id)
            raise
        paths = {record.path for record in records if record.kind != "folder"}
        return sorted(path for path in paths if not (path.endswith("/") or is_cache(path)))

    def abandon(self, command_id: str) -> None:
        was_job = (running := self._running.pop(command_id, None)) is None or running.author.is_job
        self._last_ended = time.time()
        self._follow_commands()
        self._database.execute("DELETE FROM commands WHERE id = ?", (command_id,))
        if was_job:
            self._database.execute("DELETE FROM jobs WHERE command = ?", (command_id,))

    def recover(self) -> None:
        """Journal what the commands of a dead host did."""
        if any(author.host_died_after is not None for author in self._authors()):
            with suppress(*FAILURES), self._caught_up():  # What is in the journal can be reviewed all the same.
                pass

    def catch_up_with_commands(self) -> None:
        """Journal what the running commands, of any host, have done so far."""
        if self._authors():
            with self._caught_up():
                pass

    def may_have_missed(self, path: str, since: float) -> bool:
        """Whether a command may have changed this file after that time, in a place where no sweep looks."""
        if not (self._running or self._last_ended >= since):
            return False
        entries = (self._index.get(str(each)) for each in (Path(path), *Path(path).parents[:-1]))
        return os.path.isabs(path) or any(entry and entry.omitted for entry in entries)

    def record_edit(self, stamp: Stamp, path: str, before: bytes | None, after: bytes, in_buffer: bool) -> None:
        try:
            mode = disk.lstat(self._workspace / path).st_mode
        except FileNotFoundError:
            mode = DEFAULT_MODE
        if in_buffer:
            texts = (before or b"").decode(), after.decode()
            form = SavedForm.of(read_version(self._workspace / path, MAX_REVIEWED_BYTES), "".join(texts))
            before, after = None if before is None else form.encode(texts[0]), form.encode(texts[1])
        self.record_write(
            stamp, path, None if before is None else Version(mode, before), Version(mode, after), in_buffer
        )

    def record_write(self, stamp: Stamp, path: str, old: Version | None, new: Version | None, in_buffer: bool) -> None:
        with self._database.transaction():
            store_mark = self.store_mark()
            record = Record("change", path, stamp, None, self._database.store(old), self._database.store(new))
            self.note_change(record, store_mark, in_buffer)

    def note_change(self, record: Record, store_mark: int, in_buffer: bool = False) -> None:
        """Within a transaction. `store_mark` is from before its versions were stored."""
        stamp, path = record.stamp, record.path
        if self._journal.claim(record):
            return
        if not in_buffer:
            if record.before is None:
                self._record_new_folders(stamp, path)
                self._made_outside.update([path] * os.path.isabs(path))
            self.note_writes([record])
        for twin in self._twins([record], store_mark, []):
            run = Run(time.time(), "", [twin], False)
            self._journal.put_run(f"copy {stamp.session_id} {twin.state}", stamp.session_id, run)
        self._journal.append(record)

    def note_writes(self, records: Sequence[Record]) -> None:
        """Within a transaction: writes that are no command's. What came before them may be."""
        authors = self._authors()
        for record in records:
            if os.path.isabs(path := record.path):
                continue
            if authors and (known := self._borrowing.copied(path)) and known.digest:
                old = Entry("", True, *record.before) if record.before else None
                self._credit(authors[0], Difference(path, known, old))
            self._index.put(path, Entry(self._signature(path), True, *record.after) if record.after else None)
            if self._hints:
                self._hints.explain(path)

    def note_move(self, source: str, destination: str) -> None:
        """Within a transaction: an undo moved something that is left out."""
        entry = self._index.get(source)
        self._index.put(destination, entry if entry and entry.omitted else None)
        for path in (source, *self._index.descendants(source)):
            self._index.put(path, None)

    def note_save(self, path: str) -> None:
        """The user saved this file, so its state is no running command's."""
        self._saves[path] = self._signature(path)  # For a file that is new or left out.
        with self._database.transaction():
            if (known := self._index.get(path)) and known.is_held:
                stored = self._database.store(read_version(self._workspace / path))
                self._index.put(path, Entry(self._saves[path], True, *stored) if stored else None)
                if self._hints:
                    self._hints.explain(path)

    def note_users_command(self, job_id: str, *, runs: bool) -> None:
        """The user's own command begins or ends. In between, nobody can tell whose a change is."""
        try:
            if self._running:
                with self._caught_up():
                    pass
        finally:
            self._users_commands.pop(job_id, None)
            if runs:
                self._users_commands[job_id] = time.time()

    def close(self) -> None:
        if self._hints:
            with suppress(*FAILURES):
                self._database.collect_garbage()
        self._stop_watching()

    def store_mark(self) -> int:
        return INCOMPLETE if self._borrowing.has_loans else self._origins.mark()

    def _twins(self, changes: list[Record], store_mark: int, known: list[Source]) -> list[Source]:
        if store_mark == INCOMPLETE:
            self._borrowing.copy_holders({change.after for change in changes if change.after})
        return self._origins.twins(changes, store_mark, known)

    def _signature(self, path: str) -> str:
        return signature_of(found) if (found := status_of(self._workspace / path)) else ""

    def _refs(self) -> Refs | None:
        return repository.refs() if (repository := Repository.around(self._workspace)) else None

    def _conclude(self, running: _Running, records: list[Record]) -> None:
        """Journal what no sweep shows, and what an undo must know of where the changes may have come from."""
        author, before = running.author, running.refs
        assert author.mentions
        changes = [record for record in records if record.kind == "change"]
        moved = tuple(f"{move.destination}/" for move in Move.pending(records))
        for source, found in author.mentions.changed_unseen():
            if source.path.startswith(moved):
                continue
            # Other programs are at work in the folders outside, so there only what is gone or was named counts.
            if not self._is_own(source.path) and (source.named or not found or not os.path.isabs(source.path)):
                self._journal.append(record_of_unseen(author, source, found))
        self._made_outside.update(author.mentions.made_unseen())
        after = self._refs() if before else None
        if after and after != before:
            self._journal.append(author.record("note", ".git/", REFS_MOVED))
        if changes:
            sources = self._sources(author.mentions, with_folders=any(change.before is None for change in changes))
            sources += self._twins(changes, running.store_mark, sources)
            sources += self._origins.of_archives(changes, author.mentions.text)
            dropped_stash = bool(before and after and set(before.stashes) - set(after.stashes))
            run = Run(author.started, author.mentions.text, sources, dropped_stash)
            self._journal.put_run(author.id, author.stamp.session_id, run)
        elif author.mentions.reaches_out_of_view:
            self._journal.drop_run(author.id)

    def _sources(self, mentions: Mentions, *, with_folders: bool) -> list[Source]:
        sources = mentions.sources(self._borrowing.copy, with_folders=with_folders)
        return [source._replace(scratch=True) if self._is_own(source.path) else source for source in sources]

    def _is_own(self, path: str) -> bool:
        """Whether the agent made it outside the workspace, as it does with scratch files."""
        return os.path.isabs(path) and not self._made_outside.isdisjoint([path, *map(str, Path(path).parents)])

    def _record_new_folders(self, stamp: Stamp, path: str) -> None:
        with suppress(OSError):
            while (path := os.path.dirname(path)) and not os.path.isabs(path) and not self._index.get(path):
                if len(os.listdir(self._workspace / path)) > 1:
                    return
                self._journal.append(Record("folder", path, stamp))

    @contextmanager
    def _caught_up(self, ending: str | None = None) -> Iterator[None]:
        """A transaction in which the index is up to date."""
        # A sweep that is under way may have passed a file that changed since.
        sweeps = 2 if self._sweep else 1
        while sweeps:
            with self._slice(ending) as is_done:
                if not (sweeps := sweeps - is_done):
                    yield

    @contextmanager
    def _slice(self, ending: str | None = None) -> Iterator[bool]:
        """A transaction that begins with a short part of a sweep. Gives whether that was the last."""
        if self._hints is None:
            self._tracked.refresh()
        try:
            with self._database.transaction():
                yield self._advance(self._authors(ending))
        except Exception:
            self._stop_watching()  # The hints that this sweep took are lost, so the next one looks at everything.
            raise

    def _advance(self, authors: list[Author]) -> bool:
        deadline = time.monotonic() + SLICE_SECONDS
        if self._generation != (generation := self._index.generation):
            self._generation = generation
            self._stop_watching()
        self._sweep = self._sweep or self._start_sweep(in_step=bool(authors))
        for difference in self._sweep or ():
            if difference and authors:
                self._credit(authors[0], difference)
            if time.monotonic() > deadline:
                return False
        self._sweep, self._scanner, self._not_by_commands = None, None, set()
        for author in authors:
            if author.host_died_after is not None:
                self.abandon(author.id)
        return True

    def _start_sweep(self, *, in_step: bool) -> Generator[Difference | None, None, None] | None:
        may_borrow = self._hints is None and not in_step
        if self._hints is None:
            self._hints = open_hints(self._note_activity)
        touched, self._not_by_commands = self._hints.take()
        again, self._look_again = self._look_again, set()
        if touched is not None and not (touched or again):
            return None
        self._scanner = Sweep(
            self._workspace, self._hidden, self._database, self._hints, self._tracked, self._borrowing
        )
        return self._scanner.run(None if touched is None else touched | again, in_step=in_step, may_borrow=may_borrow)

    def _authors(self, ending: str | None = None) -> list[Author]:
        """The likeliest first: one that is no background job, then the one that is ending, then the newest."""
        authors = []
        query = "SELECT id IN jobs, * FROM commands ORDER BY rowid DESC"
        for is_job, name, host, started, *stamp in self._database.execute(query).fetchall():
            if host != self._presence.name:
                died_after = self._presence.last_seen_if_dead(host)
                if not self._presence.has_ended(host, name):
                    authors.append(Author(name, Stamp(*stamp), started, is_job, died_after))
                elif died_after is not None:
                    self.abandon(name)
            elif name in self._running:
                authors.append(self._running[name].author)
            else:  # A full disk kept us from removing it.
                self.abandon(name)
        return sorted(authors, key=lambda each: (each.host_died_after is not None, each.is_job, each.id != ending))

    def _credit(self, author: Author, difference: Difference) -> None:
        if difference.new and difference.new.signature == self._saves.get(difference.path):
            return
        was_idle, path = False, difference.path
        while self._not_by_commands and path and not was_idle:
            was_idle, path = path in self._not_by_commands, os.path.dirname(path)
        was_idle = was_idle and not (author.is_job or self._is_output_of_job(difference.path))
        beside_user = may_be_users(author, difference.path, self._users_commands.values())
        for record in records_of(author, difference, self._workspace, was_idle=was_idle, beside_user=beside_user):
            self._journal.append(record)

    def _is_output_of_job(self, path: str) -> bool:
        jobs = (each.author.mentions for each in self._running.values() if each.author.is_job)
        return any(mentions and mentions.is_own_output(path) for mentions in jobs)

    def _follow_commands(self) -> None:
        commands = {name: running for name, running in self._running.items() if not running.author.is_job}
        if self._hints:
            followed = frozenset(commands if all(each.has_started for each in commands.values()) else ())
            self._hints.follow(followed, next((each.bystanders for each in commands.values()), frozenset()))

    def _note_activity(self, moment: float) -> None:
        if self._running:
            with suppress(OSError):
                self._presence.mark(moment)

    def _stop_watching(self) -> None:
        if self._hints:
            self._hints.close()
        if self._sweep:
            self._sweep.close()
        self._hints = self._sweep = self._scanner = None
