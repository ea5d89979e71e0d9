"""Completion, history and attachments in the prompt, and ways through the transcript."""

import base64
import json
import subprocess

from tests.editors.nvim.test_inline import LINES, read
from tests.support.model import Gate, Think, shell

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


def test_paths_commands_and_skills_complete_and_messages_can_be_recalled(launch, editor, model, project):
    model.policy = lambda request: [Gate()]
    for folder in ("src", "built", ".claude/commands", ".claude/skills/release"):
        (project.root / folder).mkdir(parents=True)
    files = {
        "src/my cache.py": "content of the cache\n",
        "built/cache.o": "",
        ".gitignore": "built/\n",
        ".claude/commands/repair.md": "Repair $ARGUMENTS with care.",
        ".claude/skills/release/SKILL.md": "---\nname: release\ndescription: Cut a release.\n---\nBump it.\n",
    }
    for name, text in files.items():
        project.write(name, text)
    subprocess.run(["git", "init", "--quiet"], cwd=project.root, check=True)

    editor.keys(":Agent panel<CR>/re")
    editor.until("T.has('menu', '/release') and T.has('menu', '/repair')")
    editor.keys("p")
    editor.until("T.text('menu') == '/repair'")
    editor.keys("<C-n><CR> @cach")
    editor.until("T.text('menu') == ...", '@"src/my cache.py"')
    editor.keys("<C-n><CR>")
    editor.until("T.text('menu') == ''")
    assert editor.text("input") == '/repair @"src/my cache.py"' and not model.requests
    editor.keys("<CR>")
    assert model.hears("with care").count("content of the cache")

    editor.keys("mail me@src or see @built/")
    editor.until("T.text('menu') == '@built/cache.o'")
    editor.keys("<C-e>c<C-x><C-o><C-n><C-y> too @sr")
    editor.sees("menu", "src")
    editor.keys("<CR>")
    model.hears("mail me@src or see @built/cache.o too @sr")
    editor.keys("<Esc>:Agent steer /rel<Tab> on the line<CR>")
    model.hears("Bump it.")
    editor.keys(":Agent steer<CR>asked @gitig<Tab><CR>")
    model.hears("asked @.gitignore")

    later = launch()
    later.keys(":Agent panel<CR><Up><Up>")
    later.until("T.text('input') == '/release on the line'")
    later.keys("<Down>!<Up>")
    assert later.text("input") == "asked @.gitignore!", "what was typed is not replaced"
    later.will_pick("/repair")
    later.command("Agent history")
    assert later.text("input") == 'asked @.gitignore!\n/repair @"src/my cache.py"'
    later.quit()


def test_a_message_takes_selections_a_buffer_the_quickfix_list_and_images(launch, model, project, tmp_path):
    model.policy = lambda request: [Gate()]
    project.write("a.txt", "keep 世界 secret\nsecond line\nthird line\n")
    project.write("b.txt", "on the disk\n")
    project.write("c.txt", "not wanted\n")
    (project.root / "shot.png").write_bytes(PNG)
    (paste := tmp_path / "wl-paste").write_text(f"#!/bin/sh\ncat {project.root}/shot.png\n")
    paste.chmod(0o755)
    editor = launch(PATH=f"{tmp_path}:{project.env['PATH']}")
    editor.command("xmap ga <Plug>(acp-attach)")
    editor.keys(":edit b.txt<CR>A, and unsaved<Esc>:Agent attach<CR>:edit a.txt<CR>wvlga3GVga")
    editor.command("cgetexpr ['a.txt:2:4:a complaint']")
    for what in ("quickfix", "shot.png", "clipboard", "c.txt", "nothing.txt"):
        editor.command(f"Agent attach {what}")
    editor.sees("notified", "nothing.txt is not a file")
    editor.keys(":Agent panel<CR><Esc>")
    editor.sees("board", "attached: part of a.txt:1\n attached: a.txt:3")
    editor.on_board("c.txt", "dd")
    editor.keys("iall of these<CR>")
    request = model.hears("all of these")
    assert all(map(request.count, ["on the disk, and unsaved", "世界", "third line", "a.txt:2:4: a complaint"]))
    assert not any(map(request.count, ["secret", "second line", "not wanted"]))
    assert json.dumps(request.body).count(base64.b64encode(PNG).decode()) == 2
    editor.sees_no("board", "attached")


def test_the_transcript_has_coloured_code_and_leads_to_files_and_messages(editor, model, project):
    project.write("my notes.txt", LINES)
    project.write("app.py", LINES)
    code = ["```pyt", gate := Gate(), "hon\ndef f(): pass\n```\ndef is prose\n```nosyntax\nplain\n```\n"]
    calls = [Think("hmm\nwell"), read("my notes.txt", offset=5, limit=3), shell("echo new > made.txt")]
    model.script([*calls, shell("true")], ["See (`app.py:12`).\n", *code], "Again.")
    editor.keys(":Agent panel<CR>first<CR>")
    editor.sees("transcript", "```pyt")
    gate.open()
    editor.sees("transcript", "Done · 1 file changed")
    editor.sees("transcript", "✓ Changes from: Run echo new > made.txt · 1 file")
    editor.keys("second<CR><Esc>")
    editor.sees("transcript", "Again.")

    def at(text, keys):
        editor.lua("T.go_to('transcript', ...)", text)
        editor.keys(keys)
        return editor.lua("{ vim.fn.bufname(), vim.fn.getline('.') }")

    for text, group in (("def f", "Statement"), ("def is", "")):
        at(text, "")
        editor.until("vim.fn.synIDattr(vim.fn.synIDtrans(vim.fn.synID(vim.fn.line('.'), 1, 1)), 'name') == ...", group)
    assert editor.lua("T.marked('AcpCode')") == ["`app.py:12`", "plain"]

    assert at("app.py", "<CR>") == ["app.py", "line 12"]
    assert at("Read my", "gf") == ["my notes.txt", "line 5"]
    editor.command("set columns=80 lines=40")
    editor.lua("vim.api.nvim_win_set_width(T.window('transcript'), 34)")
    at("first", "zt")
    editor.sees("screen", "✓ Run ech…ade.txt · exit 0 · 1 l…")
    for heading in ("Read my", "Thinking"):
        at(heading, "")
        assert editor.lua("vim.fn.foldclosed('.') > 0")
        at(heading, "<CR>")
        assert editor.lua("vim.fn.foldclosed('.')") == -1
    assert at("notes.txt", "<CR>") == ["my notes.txt", "line 5"]
    assert at("first", "]]j")[1] == at("Again.", "[[j")[1] == "▌ second"
    assert at("first", "]m")[1] == "See (`app.py:12`)."
