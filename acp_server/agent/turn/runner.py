"""The one way that every call takes, whatever its tool:

parse → resolve → effects → rules, conditions → policy → hooks → approval → check again → begin → run → hooks → record
"""

import asyncio
import contextlib
import os
import weakref
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from attrs import evolve

from acp_server.agent.command_diffs import CommandDiffs
from acp_server.agent.jobs import Jobs, Running
from acp_server.agent.session import Session
from acp_server.agent.subagents import CallAgents
from acp_server.agent.tree import AgentTree
from acp_server.agent.turn import on_demand, run_grants
from acp_server.agent.turn.approvals import Approvals
from acp_server.agent.turn.call_files import CallFiles
from acp_server.agent.turn.call_jobs import CallJobs
from acp_server.agent.turn.call_plan import CallPlan
from acp_server.agent.turn.call_skills import CallSkills
from acp_server.agent.turn.call_task import CallTask
from acp_server.agent.turn.call_web import CallWeb, grant_hosts
from acp_server.agent.turn.call_worktrees import CallWorktrees
from acp_server.agent.turn.circumstances import guard_for
from acp_server.agent.turn.diagnostics import CallDiagnostics, NewErrors
from acp_server.agent.turn.drafts import Drafts
from acp_server.agent.turn.freshness import Freshness
from acp_server.agent.turn.judgement import Judgement
from acp_server.agent.turn.permit import Permit
from acp_server.agent.turn.project_notes import ProjectNotes
from acp_server.agent.turn.questions import Questions
from acp_server.core import calls, policy, wording
from acp_server.core.effects import Effect, Execute, Read, Write
from acp_server.core.facts import Record
from acp_server.core.history import Call
from acp_server.protocol.events import ItemStarted
from acp_server.protocol.session import Item
from acp_server.tools.base import ToolError, ToolResult
from acp_server.tools.context import ToolContext
from acp_server.workspace.files.disk import FileProblem
from acp_server.workspace.sandbox import backend as sandbox

if TYPE_CHECKING:
    from acp_server.agent.turn.call_hooks import CallHooks

# Only the first snapshot of a large workspace takes long enough to be worth a word.
QUIET_SNAPSHOT_SECONDS = 1


class CallRunner:
    _judgement: Judgement

    def __init__(self, session: Session, call: Call, limit: int, origin: str | None = None) -> None:
        """`limit` is the characters that its result may have. `origin` is who made the call, if not the model."""
        self._session, self.call, self._tree = session, call, AgentTree.of(session)
        self.result: ToolResult | None = None
        item = evolve(session.describe(call), origin=origin)
        runner = weakref.proxy(self)  # a circle would keep all of the call until a garbage collection
        self._permit = permit = Permit(
            session=session,
            item=item,
            still_holds=lambda: runner._judgement.still_holds(),
            widen=lambda *effects: runner._widen(*effects),
        )
        self._hooks: CallHooks | None = None
        self._is_widening = False
        self.awaits_notes: list[Path] = []
        """The files that it did not write, since the model must read their folders' notes first."""
        self._context = ToolContext(
            files=CallFiles(permit, limit),
            jobs=CallJobs(permit, limit),
            plan=CallPlan(session),
            agents=CallAgents(session, permit.told),
            worktrees=CallWorktrees(permit, limit),
            user=Questions.of(session),
            servers=partial(on_demand.call_servers, permit, limit),
            web=CallWeb(permit),
            skills=CallSkills(session, limit),
            diagnostics=CallDiagnostics(permit),
            say=session.say,
            output_limit=limit,
            is_small_model=bool((preamble := session.state.conversation.preamble) and preamble.short),
        )

    @property
    def item(self) -> Item:
        return self._permit.item

    async def start(self) -> None:
        """Up to and with its beginning. If it gets no further, it has its `result`."""
        session, preamble = self._session, self._session.state.conversation.preamble
        with self._refusal_as_result():
            if denial := Drafts.of(session).denial_of(self.call):
                raise self._denied(denial)
            self._judgement = Judgement(
                self._permit, *session.toolbox.parse(self.call, preamble.tools if preamble else ())
            )
            await self._clear()
            self._begin()
            if session.project.before_effect:
                await self._wait_until_copied(session.project.before_effect)

    async def _wait_until_copied(self, before_effect: Callable[[], Awaitable[None]]) -> None:
        """So that it is `unknown` to another machine too. A rule may come meanwhile."""
        if not all(isinstance(effect, Read) for effect in self._permit.effects):
            await before_effect()
            if not self._judgement.still_holds():
                await self._clear()
                self._begin()

    def announce(self) -> None:
        """Also if it has not begun: items must open in the order of their calls."""
        self._session.record(*self._announcement())

    async def perform(self) -> None:
        if self.result is None:
            watch = self._permit.watch
            with self._refusal_as_result():
                self.result = await self._run()
            if self._hooks:
                self.result = await self._hooks.after(self.result)
            if watch:
                CommandDiffs.of(self._session).follow(self.item, watch)

    @contextlib.contextmanager
    def _refusal_as_result(self) -> Iterator[None]:
        try:
            yield
        except (ToolError, FileProblem) as error:
            self.discard()
            self.result = ToolResult(str(error), error.outcome if isinstance(error, ToolError) else "error")

    def discard(self) -> None:
        """The model will not get what the tool had to say, and so does not know it."""
        self._permit.told.clear()
        self._permit.learned.clear()

    async def _clear(self) -> None:
        """Returns with the call allowed as things are at that instant. Anything may change during an await."""
        session, permit, previewed = self._session, self._permit, None
        while True:
            self.release()
            await self._survey()
            self._judgement.use_granted_hosts()
            permit.effects = self._judgement.effects()
            concerns = self._judge(permit.effects)
            self._hooks = self._hooks or on_demand.call_hooks(permit, self.call)
            if hooks := self._hooks:
                hooks.check_rules(self._judgement.tool, self._judgement.arguments)
                if hooks.are_due:
                    await self._run_hooks(hooks)
                    previewed = None
                    continue
                concerns = [*concerns, *(hooks.concerns if not self._judgement.is_approved else ())]
            await self._refresh_buffers()
            if previewed != permit.effects:
                await self._require_notes()
                await self._preview()
                previewed = permit.effects
            if concerns:
                await self._ask(concerns)
                continue
            await session.unpaused()
            await self._take_snapshot()
            await self._note_old_errors()
            await anyio.lowlevel.checkpoint_if_cancelled()
            self._yield_to_steer()
            self._fire_conditions(permit.effects)
            if not session.state.paused and self._judgement.still_holds():
                return

    async def _refresh_buffers(self) -> None:
        session, effects = self._session, self._permit.effects
        if effects and session.checkout.buffers.needs_refresh():
            # An editor shows the question about a file that is only being created as an error.
            used = (
                e.path for e in effects if isinstance(e, Read) or (isinstance(e, Write) and os.path.exists(e.path.real))
            )
            paths = [path.real for path in used if path.is_inside]
            with self._unless_steered():
                await session.checkout.buffers.refresh(session.root.id, paths)

    async def _require_notes(self) -> None:
        notes = ProjectNotes.of(self._session)
        targets = [] if self.item.origin else notes.written_by(self._permit.effects)
        if targets and await notes.are_unread(targets):
            self.awaits_notes = targets
            raise ToolError(self._session.say("notes_unread"), "skipped")

    async def _widen(self, *effects: Effect) -> None:
        for effect in effects:
            self._judgement.add(effect)
        self._is_widening = True
        try:
            await self._clear()
        finally:
            self._is_widening = False
        self._begin()

    async def _survey(self) -> None:
        """Learn what takes time to find out: whether a sandbox starts, and what the protections cover on disk."""
        session, permit = self._session, self._permit
        permit.effects = self._judgement.effects()
        permit.mode, rules = self._tree.mode(session), self._tree.protections(session)
        if permit.runs_command and permit.mode != "full":
            problem = await sandbox.unavailable()
            permit.has_sandbox = not problem
            if problem:
                outcome = "commands are denied" if permit.mode == "readOnly" else "every command asks first"
                self._tree.warn_once(session, f"There is no sandbox, so {outcome}. {problem}")
        permit.guard = None
        if rules and self._judgement.changes_files:
            with self._unless_steered():
                permit.guard = await guard_for(permit, rules)

    def _judge(self, effects: Sequence[Effect]) -> Sequence[policy.Concern]:
        """Raises if the call may not go on. Else it gives what the user must still agree to."""
        if denial := policy.barred(effects, rules := self._tree.protections(self._session)):
            raise self._denied(denial)
        self._fire_conditions(effects)
        verdict = self._judgement.decide(effects, rules)
        if isinstance(verdict, policy.Deny):
            self._permit.item = evolve(self.item, remedy=run_grants.remedy(self._permit))
            raise self._denied(verdict)
        return self._judgement.unanswered(effects, verdict)

    def _fire_conditions(self, effects: Sequence[Effect]) -> None:
        """The model reads a steer that waited for this call before the call is made."""
        if self._tree.fire(self._session, lambda when: policy.meets(effects, when), "inherited_condition"):
            raise self._skipped()

    async def _run_hooks(self, hooks: "CallHooks") -> None:
        """A call that a hook has rewritten is judged from the start."""
        with self._unless_steered():
            rewritten = await hooks.before()
        if rewritten:
            self._judgement = Judgement(self._permit, *self._session.toolbox.parse(rewritten, ()))
            item, described = self.item, self._session.describe(rewritten)
            self._permit.item = evolve(described, id=item.id, job_id=item.job_id, origin=item.origin)

    async def _preview(self) -> None:
        if not any(isinstance(effect, Write) for effect in self._permit.effects):
            return
        with self._unless_steered():
            edits = await self._judgement.tool.preview(self._judgement.arguments, self._context)
        self._context = evolve(self._context, previewed=edits)
        if edits:
            places = [wording.location(self._session.checkout.root, e.path, e.line, e.end_line) for e in edits]
            self._permit.item = evolve(self.item, locations=places)

    async def _ask(self, concerns: Sequence[policy.Concern]) -> None:
        say, permit = self._session.say, self._permit
        self._yield_to_steer()
        given = await Approvals.of(self._session).ask(
            self.item, concerns, self._context.previewed, has_sandbox=permit.has_sandbox, first=self._announcement()
        )
        if given.is_unattended:
            permit.item = evolve(self.item, remedy=run_grants.remedy(permit))
            raise ToolError(say("denied_unattended"), "denied")
        if (answer := given.event).outcome == "denied":
            raise ToolError(say("denied_reason", reason=answer.reason) if answer.reason else say("denied"), "denied")
        if answer.outcome != "allowed":
            raise self._skipped()
        grant_hosts(self._session, concerns)
        self._judgement.approve(given.hosts)

    async def _take_snapshot(self) -> None:
        """Before a command, so that what it changes can be undone. Editors may save first."""
        session, permit = self._session, self._permit
        if not permit.runs_command:
            return
        text = "\n".join(effect.command for effect in permit.effects if isinstance(effect, Execute))
        with self._unless_steered():
            await session.checkout.buffers.offer_to_save(session.checkout.root)
            if permit.mode == "readOnly":  # It runs in a sandbox that writes nothing, or not at all.
                return
            self._show_snapshot_soon()
            try:
                permit.watch = await session.checkout.changes.before_command(permit.stamp, text)
            finally:
                self._snapshot_timer.cancel()

    def _show_snapshot_soon(self) -> None:
        self._snapshot_timer = asyncio.get_running_loop().call_later(QUIET_SNAPSHOT_SECONDS, self._show_snapshot)

    def _show_snapshot(self) -> None:
        self._show_snapshot_soon()
        session, progress = self._session, self._session.checkout.changes.progress
        session.record(*session.doing("job", "Taking a snapshot, for undo" + (f": {progress}" if progress else "")))

    async def _note_old_errors(self) -> None:
        targets = [effect.path.real for effect in self._permit.effects if isinstance(effect, Write)]
        if targets and self._session.checkout.buffers.has_diagnostics():
            with self._unless_steered():
                await NewErrors.of(self._session).before_edit(targets)

    def release(self) -> None:
        """Of a snapshot that no command has taken over."""
        if watch := self._permit.watch:
            self._session.checkout.changes.after_command(watch)
            self._permit.watch = None

    def _begin(self) -> None:
        """Stored before the call takes effect, so that after a crash it is `unknown` and never runs twice."""
        self._session.commit(*self._announcement(), *self._session.doing("tool", self.item.title or "Working"))
        self._permit.has_begun = True

    async def _run(self) -> ToolResult:
        def run() -> Awaitable[ToolResult]:
            return self._judgement.tool.run(self._judgement.arguments, self._context)

        if self._judgement.tool.on_steer == "finish" or self._permit.runs_command:  # a command becomes the job itself
            return await run()
        if self._judgement.tool.on_steer == "skip":
            # While it is cleared anew, it yields to a steer by itself, and so closes its question as skipped.
            with self._session.unless(lambda: self._session.must_yield and not self._is_widening):
                return await run()
            raise self._skipped()
        task = CallTask(self._session.project.tasks, run)
        running = Running(id=self.item.job_id or "", text=self.item.title or "", work=task, is_command=False)
        await Jobs.of(self._session).run(running)
        if running.has_ended:
            return task.result
        text = self._session.say("detached", job=running.id, output="(none)")
        return ToolResult(text, "detached", wording.job_summary(running.job))

    async def with_project_notes(self, result: ToolResult) -> ToolResult:
        """An AGENTS.md is a file's text, so it travels in a result and never as the user's words."""
        paths = [self._session.checkout.root / place.path for place in result.locations if result.outcome == "ok"]
        if not (targets := self.awaits_notes or paths):
            return result
        with anyio.CancelScope(shield=True):
            notes, told = await ProjectNotes.of(self._session).news(targets)
        self._permit.told.extend(told)
        return evolve(result, text="\n\n".join([result.text, *notes]))

    def record(self, result: ToolResult, *then: Record) -> None:
        first, locations = self._announcement(), list(result.locations) or self.item.locations
        item = evolve(self.item, summary=result.summary, diff=result.diff, locations=locations)
        self._session.streamed.pop(item.id, None)
        text = result.text if result.text.strip() else "(no output)"
        told = [*self._permit.told, *Freshness.of(self._session).told(self._permit.learned)]
        self._session.record(*first, *told, *calls.ended(self.call, item, result.outcome, text, result.images), *then)

    def _announcement(self) -> list[Record]:
        """It comes as late as it can, so that a call that a client sees at work is one that no steer will skip."""
        if self.item.id in self._session.state.items:
            return []
        tool = self._session.toolbox.find(self.call.name)
        if self._permit.runs_command or (tool and tool.on_steer == "detach"):
            self._permit.item = evolve(self.item, job_id=Jobs.of(self._session).next_id())
        return [ItemStarted(item=self.item)]

    def stopped(self) -> ToolResult:
        self.discard()
        say = self._session.say
        if not self._permit.has_begun:
            return ToolResult(say("skipped_stop"), "skipped")
        running = Jobs.of(self._session).by_id.get(self.item.job_id or "")
        output = running.work.output.take(self._context.output_limit) if running else ""
        return ToolResult(f"{output}\n\n{say('interrupted')}".lstrip(), "interrupted", "stopped")

    def _denied(self, denial: policy.Deny) -> ToolError:
        path, words = denial.path and denial.path.given, denial.rule and wording.rule_quote(denial.rule)
        instead = denial.path and denial.path.instead
        return ToolError(self._session.say(f"denied_{denial.cause}", path=path, words=words, instead=instead), "denied")

    def _skipped(self) -> ToolError:
        return ToolError(self._session.say("skipped_steer"), "skipped")

    def _yield_to_steer(self) -> None:
        if self._session.must_yield:
            raise self._skipped()

    @contextlib.contextmanager
    def _unless_steered(self) -> Iterator[None]:
        """For work that has changed nothing yet."""
        with self._session.unless(lambda: self._session.must_yield) as scope:
            yield
        if scope.cancelled_caught:
            raise self._skipped()
