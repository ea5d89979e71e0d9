"""Tells clients what a command changed, once that is known. The turn does not wait for it."""

from acp_server.agent.changes import Watch
from acp_server.agent.session import Feature, Session
from acp_server.core.wording import counted, diff_summary
from acp_server.protocol.events import CommandDiffed
from acp_server.protocol.session import Item


class CommandDiffs(Feature):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True

    def follow(self, item: Item, watch: Watch) -> None:
        def report(_: object) -> None:
            if not self._is_closed:
                self.session.project.tasks.start_soon(self._report, item.id, turn_id, command_id)

        turn_id, command_id = self.session.state.turn_id, watch.id
        watch.changed.add_done_callback(report)

    async def _report(self, item_id: str, turn_id: str | None, command_id: str) -> None:
        session = self.session
        found = await session.checkout.changes.of_command(command_id)
        if found and found.files and not self._is_closed:
            size = "" if found.files_left_out else f", {diff_summary(found.diff)}"
            session.record(
                CommandDiffed(
                    turn_id=turn_id,
                    item_id=item_id,
                    diff=found.diff,
                    summary=counted(found.files, "file") + size,
                    files_left_out=found.files_left_out or None,
                )
            )
