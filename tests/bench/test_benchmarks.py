"""Each benchmark in its smallest form, on ours alone, so that none rots."""

import sys

import pytest

from tests.bench import drafts, economy, isolation, measures, peers, scale, snapshots, task_cost, versions, work_saved
from tests.bench.agents import ACP, Acp

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")


@pytest.fixture
def acp(tmp_path):
    with Acp(tmp_path.resolve()) as agent:
        agent.open()
        yield agent


def test_the_comparison_has_every_row(capsys, monkeypatch):
    monkeypatch.setattr(measures, "LEFT_SECONDS", 20)  # so that a busy machine does not speak too late
    ours = peers.run({"shared": peers.OURS["shared"]}, peers.ROWS, starts=1, rounds=1, samples=1)["shared"]
    peers.report(dict.fromkeys(peers.MAIN, ours), peers.ROWS)
    printed = capsys.readouterr().out
    assert all(f"| {row.title} |" in printed for row in peers.ROWS)


def test_each_agents_quickest_way_counts_and_the_better_peer(capsys):
    def timed(steer, restart):
        return {("stream", "steer"): [steer], ("stream", "stop, start"): [restart]}

    row = next(row for row in peers.ROWS if row.name == "quickest")
    peers.report({"acp": timed(12, 15), "codex": timed(30, 36), "pi": timed(1000, 20)}, [row])
    cells = "30.0 / 30.0 (steer) | 20.0 / 20.0 (stop, start) | 12.0 / 12.0 (steer) | 0.6× | 0.5× | **no** |"
    assert cells in capsys.readouterr().out


def test_each_part_of_scale_fills_its_table(acp):
    sizes = scale.Sizes(steps=(2,), sessions=(2,), output_bytes=100_000, seconds=0.1, samples=1, providers=("chat",))
    for part in scale.PARTS.values():
        head, rows = part(acp, sizes)
        assert {len(row) for row in rows} == {len(head)}


def test_two_versions_are_compared_and_each_runs_its_own_program(tmp_path, monkeypatch):
    monkeypatch.setattr(measures, "LEFT_SECONDS", 20)
    monkeypatch.setattr(versions, "MODES", {"no sandbox": "full"})
    (other := tmp_path / "acp").write_text(f'#!/bin/sh\necho "$1" >> {tmp_path}/verbs\nexec {ACP} "$@"\n')
    other.chmod(0o755)
    programs, sizes = {"Other": str(other), "This": ACP}, scale.Sizes(steps=(2,), output_bytes=100_000, samples=1)
    for head, rows in (versions.latencies(programs, 1, 1, 1), versions.at_scale(programs, sizes, runs=1)):
        assert {len(row) for row in rows} == {len(head)} == {3}
    assert set((tmp_path / "verbs").read_text().split()) == {"serve", "steer"}


def test_the_growth_of_snapshots_has_every_row(capsys):
    snapshots.growth(rewrites=(2,), files=(30,), commands=(1,))
    assert len(capsys.readouterr().out.splitlines()) == 4


def test_each_way_of_correcting_gets_the_task_right(acp):
    pace = work_saved.Pace(reply_seconds=0.05, check_seconds=0.01)
    costs = {name: work_saved.trial(acp, correct, pace, phase=0) for name, correct in work_saved.WAYS.items()}
    assert all(cost.tokens for cost in costs.values())


def test_drafts_are_timed(acp):
    assert all(len(times) == 2 for times in drafts.delays(acp, samples=2).values())
    assert drafts.seconds_for(acp, 1000) > 0


def test_the_scripted_tasks_get_done():
    steps = [economy.measure(sys.executable, task)[0] for task in economy.TASKS.values()]
    assert steps == [4, 5, 5]


def test_the_cost_of_a_task_is_counted_and_no_prefix_breaks():
    found = task_cost.measure(peers.OURS["acp"])
    assert found["Requests, and those of the sub-agent"] == "17, 3"
    assert found["Requests that do not begin with all of the one before"] == "0"


def test_an_isolated_start_is_timed(capsys):
    isolation.main(files=30, rounds=1)
    assert "| 30 |" in capsys.readouterr().out
