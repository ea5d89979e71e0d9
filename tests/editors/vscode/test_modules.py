"""The extension's plain modules, in Node and without an editor."""

import json
import os
import subprocess
import zipfile

import pytest

from tests.editors.vscode.editor import CODE_SERVER, EXTENSION, PACKAGE, package, what_is_missing

pytestmark = pytest.mark.skipif(bool(what_is_missing()), reason="run `.ci/vscode install`")


def evaluate(module, function, cases, *options):
    """`function` is JavaScript, in which the module is `m`. The options are the bundler's."""
    source = f"""import * as m from "./src/{module}";
        Promise.all({json.dumps(cases)}.map(each => ({function})(...each)))
            .then(all => console.log(JSON.stringify(all)));"""
    run = {"cwd": EXTENSION, "check": True, "stdout": subprocess.PIPE}
    env = os.environ | {"PATH": f"{os.environ['PATH']}:{CODE_SERVER / 'bin'}"}
    bundler = [EXTENSION / "node_modules/.bin/esbuild", "--bundle", "--platform=node", *options]
    bundle = subprocess.run(bundler, input=source.encode(), env=env, **run).stdout
    return json.loads(subprocess.run([CODE_SERVER / "bin/node"], input=bundle, **run).stdout)


def test_the_bundle_copies_the_editors_api_only_once():
    package()
    with zipfile.ZipFile(PACKAGE) as archive:
        assert archive.read("extension/dist/extension.js").count(b'require("vscode")') == 1


def test_a_line_is_found_again_or_given_up():
    table = {
        ("a b c d e", 2, "x y a b c d e"): 4,
        ("a b c d e", 2, "c d e"): 0,
        ("a b c d e", 2, "a b typed d e"): 2,
        ("a b c d e", 2, "x a b replaced d e"): 3,
        ("a b c d e", 2, "a b d e"): None,
        ("a b c d e", 2, "v w x y z"): None,
        ("a } b c } d", 4, "x y z a } b c } d"): 7,
        ("a b  d e", 2, "x a b  d e"): 3,
        ("only", 0, "new only"): 1,
    }
    find = "(old, line, now) => m.locate(m.anchorAt(old.split(' '), line), now.split(' '))"
    assert evaluate("shared/anchor", find, list(table)) == list(table.values())


def test_a_silent_model_a_retry_and_a_pending_pause_are_worded():
    heard = {"heardAt": 100, "retry": {"attempt": 1, "maxRetries": 8, "retryAt": 125}}
    table = {
        ("model", False, 105): None,
        ("model", False, 225): "Model silent for 2m 5s",
        ("tool", False, 225): None,
        ("retry", False, 100.5): "Retry 1 of 8 in 25s",
        ("retry", False, 130): "Retry 1 of 8 in 0s",
        ("tool", True, 101): "Pausing after this step",
        ("paused", True, 225): None,
    }
    word = f"(activity, paused, now) => m.activityOf({{activity, paused}}, {json.dumps(heard)}, now)"
    assert evaluate("shared/activity", word, list(table)) == list(table.values())


def test_a_new_session_is_never_freer_than_the_choice_or_the_screen():
    table = {
        (None, "full"): None,
        (None, "ask"): "ask",
        ("ask", "readOnly"): "readOnly",
        ("readOnly", "ask"): "readOnly",
        ("ask", "full"): "ask",
        ("full", None): "full",
    }
    assert evaluate("shared/destination", "m.carriedOver", list(table)) == list(table.values())


def test_a_window_inherits_a_closed_ones_file_and_leaves_an_open_ones(tmp_path):
    held = f"name.{os.getpid()}.json"
    names = {"released": "name.json", "closed": f"name.{os.getpid()}.closed.json", "none": "other.json"}
    for case, name in names.items():
        (tmp_path / case).mkdir()
        (tmp_path / case / name).write_text(case)
        (tmp_path / case / held).write_text("held")
    take = """folder => m.inherit(folder, "name")
        .then(() => require("fs/promises").readFile(m.fileOf(folder, "name", "open"), "utf8").catch(() => null))"""
    cases = [[str(tmp_path / case)] for case in names]
    assert evaluate("session/windowFile", take, cases) == ["released", "closed", None]


def test_a_draft_is_placed_in_its_file():
    file = "def one():|    return 1|def two():|    return 2|end"
    patch = "*** Begin Patch|*** Update File: other|@@|-end|*** Update File: this|@@| def two():|-    return 2|+    pa"
    table = {
        ("file", "def one():|    ret", None): "",
        ("file", "new|def one():|    return 1|def 2", None): "1+new 4-def two(): 5+def 2",
        ("file", "def two():|", None): "1-def one(): 2-    return 1",
        ("replacement", "22", "2"): "4-    return 2 5+    return 22",
        ("replacement", "def two():|    pass|", "def two():|    return 2|"): "4-    return 2 5+    pass",
        ("replacement", "\tpass", "\treturn 1"): "2-    return 1 3+\tpass",
        ("replacement", "x", "not there"): "",
        ("replacement", "x", None): "",
        ("patch", patch, None): "4-    return 2 5+    pa",
        ("unheard of", "x", None): "",
    }
    place = """(file, form, written, old) => {
        const lines = each => each?.replaceAll("|", "\\n");
        const found = m.runsOf({form, text: lines(written), replaces: lines(old)}, file);
        const {text, runs} = m.interleaved(file, found);
        return runs.flatMap(({line, replaces, lines}) => text.split("\\n").slice(line, line + replaces + lines.length)
            .map((each, at) => (line + at + 1) + (at < replaces ? "-" : "+") + each)).join(" ");
    }"""
    assert evaluate("shared/placement", place, [[file.split("|"), *case] for case in table]) == list(table.values())


def test_paths_are_found_in_plain_text():
    table = {
        "See src/a.py:12:5: error, and ./b/c.rs.": ["src/a.py:12", "./b/c.rs"],
        'File "/usr/lib/x.py", line 3, a.py:4': ["/usr/lib/x.py", "a.py:4"],
        "Node.js and/or 1/2.5 at https://example.invalid/a.py or example.com:80": [],
    }
    find = "text => m.splitAtPaths(text).filter((_, index) => index % 2)"
    assert evaluate("shared/paths", find, [[text] for text in table]) == list(table.values())


def test_a_draft_is_redrawn_seldom_while_the_user_types():
    drawn = """keysApart => {
        const {timers} = require("node:test").mock;
        timers.enable({apis: ["setTimeout", "Date"]});
        const pace = new m.Pace(), times = [], ask = pace.paced(() => times.push(Date.now()));
        for (let now = 0; now < 2600; now += 10) {
            ask();
            if (keysApart && now < 1500 && now % keysApart === 0) pace.noteKey();
            timers.tick(10);
        }
        timers.reset();
        return times;
    }"""
    idle, typing = evaluate("session/pace", drawn, [[0], [100]])
    assert idle == list(range(200, 2601, 200))
    assert typing == [20, 1800, 2000, 2200, 2400, 2600]


# As much of VS Code as a notification with links needs.
NOTIFYING = """
exports.ProgressLocation = exports.DiagnosticSeverity = {};
exports.window = {withProgress() {}};
exports.commands = {registerCommand: (_, follow) => (globalThis.follow = follow)};
"""


def test_a_notification_takes_no_click_in_the_moment_after_one_has_come_or_gone(tmp_path):
    """The extension knows only when a click reaches it, so in a real window a busy machine would decide."""
    (tmp_path / "vscode.js").write_text(NOTIFYING)
    answered = """() => {
        let now = 1000, update;
        Date.now = () => now;
        const answers = [], ask = approvalId => (session.status.approvals = [{approvalId, command: "ls"}], update());
        const session = {status: {title: "task"}, request: (_, {approvalId}) => answers.push([approvalId, now])};
        m.showApprovalNotices({sessions: [session], changed: {event: listener => (update = listener)}}, {});
        ask("first");
        for (now of [1000, 1599, 1600]) follow("first", "deny");
        now = 1900;
        ask("second");
        for (now of [1900, 2499, 2500, 2501]) follow("second", "allow");
        return answers;
    }"""
    (answers,) = evaluate("editor/approvalNotices", answered, [[]], f"--alias:vscode={tmp_path}/vscode.js")
    assert answers == [["first", 1600], ["second", 2500]]


def test_a_costly_redraw_waits_for_the_typing_to_pause_and_the_last_state_is_drawn():
    drawn = """isCostly => {
        const {timers} = require("node:test").mock;
        timers.enable({apis: ["setTimeout", "Date"]});
        const pace = new m.Pace(), times = [], ask = pace.paced(() => times.push(Date.now()), () => isCostly);
        for (let now = 0; now < 8000; now += 10) {
            if (now < 6000) ask();
            if (now <= 7000 && now % 100 === 0) pace.noteKey();
            timers.tick(10);
        }
        timers.reset();
        return times;
    }"""
    assert evaluate("session/pace", drawn, [[False], [True]]) == [[20, 5120, 7400], [7400]]


def test_the_sub_agents_of_an_idle_session_are_counted():
    table = {
        ("idle",): None,
        ("idle", "model"): "1 sub-agent at work",
        ("tool", "paused", "approval"): "2 sub-agents at work",
        ("paused", "idle"): "1 sub-agent paused",
    }
    word = "(...all) => m.agentsActivityOf({agents: all.map(activity => ({activity}))})?.text"
    assert evaluate("shared/activity", word, list(table)) == list(table.values())


def test_an_idle_session_is_halted_and_resumed_for_its_sub_agent():
    table = {("idle",): [False, False], ("model",): [True, False], ("paused",): [True, True]}
    status = "{paused: false, agents: [{activity: 'idle'}, {activity}]}"
    judge = f"activity => [m.isWorking({status}), m.isResumable({status})]"
    assert evaluate("shared/words", judge, list(table)) == list(table.values())
