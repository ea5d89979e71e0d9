"""Whose a change is while the user works too."""

import pytest

from acp_server.workspace.snapshots import attribution, worker
from tests.support.changes import open_desk

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("settled_after", "named"), [(0, "old"), (3600, "new")])
async def test_beside_a_server_only_a_named_file_is_the_agents(tmp_path, monkeypatch, settled_after, named):
    monkeypatch.setattr(attribution, "SETTLED_SECONDS", settled_after)
    async with open_desk(tmp_path) as desk:
        for name in ("a.py", "built"):
            desk.write(name, "old")
        await desk.changes.before_users_command("u1")
        async with desk.command("sed -i s/old/new/ *.py"):
            for name in ("a.py", "built"):
                desk.write(name, "new")
        await desk.undo()
        assert [desk.read("a.py"), desk.read("built")] == [named, "new"]


@pytest.mark.parametrize("then", ["nothing", "a command", "an edit", "a restart", "a kill", "another host"])
async def test_what_follows_a_command_that_changed_nothing_is_not_its_work(tmp_path, monkeypatch, then):
    monkeypatch.setattr(worker, "PUT_OFF_SECONDS", 3600)
    async with open_desk(tmp_path) as desk:
        desk.changes.after_command(await desk.changes.before_command(desk.stamp(), "true"))
        desk.write("mine", "the user's")
        if then == "a command":
            await desk.run("echo 1 > theirs")
        elif then == "an edit":
            await desk.edit("theirs", "1\n")
        elif then == "a restart":
            await desk.restart()
        elif then == "a kill":
            desk.changes._worker._put_off = None
            await desk.die()
        elif then == "another host":
            async with open_desk(tmp_path, "other") as other:
                await other.run("true")
        assert await desk.statuses() == ({"theirs": "added"} if then in ("a command", "an edit") else {})
        assert not await desk.omitted()


async def test_nor_is_a_later_change_to_a_file_outside_that_it_named(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "PUT_OFF_SECONDS", 3600)
    monkeypatch.setattr(worker, "BRIEF_SECONDS", 3600)
    (notes := tmp_path / "notes").write_text("old")
    async with open_desk(tmp_path) as desk:
        desk.changes.after_command(await desk.changes.before_command(desk.stamp(), f"cat {notes}"))
        notes.write_text("the user's")
        assert not await desk.omitted()
