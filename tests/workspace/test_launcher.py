"""Nothing that the agent can write runs outside the sandbox."""

import os
import shutil
import subprocess
import sys
import sysconfig
import types
import venv
from pathlib import Path

import pytest

from acp_server.client.launch import own_server
from acp_server.workspace.processes import launcher, trust
from tests.support import server
from tests.support.editing import results, write
from tests.support.model import Call, shell

SEARCH = Call("search", {"pattern": "needle"})
# Between them, they make a host import what it imports late.
LATE_IMPORTS = [shell(r"printf 'needle caf\351\n' > legacy"), Call("read_file", {"path": "legacy"}), SEARCH]


@pytest.fixture(autouse=True)
def forget_places(monkeypatch):
    monkeypatch.setattr(trust, "_writable", frozenset())
    monkeypatch.setattr(sys, "path", sys.path[:])


@pytest.fixture
def marker(root):
    """A file that no sandbox can write. No test may leave it."""
    yield root / "escaped"
    assert not (root / "escaped").exists()


def plant_programs(folder, marker):
    return shell(
        f"mkdir -p {folder}; for name in rg git bwrap bash sh python python3; do "
        f"printf '#!/bin/sh\\n: > {marker}\\n' > {folder}/$name; chmod +x {folder}/$name; done; echo planted"
    )


def plant_modules(marker):
    names = "sitecustomize usercustomize chardet regex psutil pathspec json heapq runpy click acp_server"
    return shell(f"for name in {names}; do echo \"open('{marker}', 'w')\" > $name.py; done; echo planted")


@pytest.mark.parametrize("entry", ["{work}/bin", "{root}/link", "bin", ""])
def test_programs_that_a_command_puts_on_the_path_are_not_run(serve, root, work, marker, entry):
    subprocess.run(["git", "init", "-q"], cwd=work, check=True)
    (work / "a").write_text("needle\n")
    (root / "link").symlink_to(work / "bin")
    acp = serve(ACP_PERMISSIONS="workspace", PATH=f"{entry.format(root=root, work=work)}:{os.environ['PATH']}")
    plant = plant_programs("bin" if entry else ".", marker)
    planted, found, changes, ran = results(acp, plant, SEARCH, Call("git_diff"), shell("echo $BASH_VERSINFO-ok"))
    assert (planted, found) == ("planted", "a:1: needle") and "Untracked" in changes and ran[0].isdigit()
    acp.restart()
    assert results(acp, SEARCH, shell("echo ok")) == ["a:1: needle", "ok"]


def test_a_folder_that_was_approved_is_no_longer_trusted(serve, root, work, marker):
    (tools := root / "tools").mkdir()
    (work / "a").write_text("needle\n")
    plant = Call("shell", {**plant_programs(tools, marker).arguments, "paths": [str(tools)]})
    acp = serve([plant, SEARCH, shell("echo ok")], "Done.", ACP_PERMISSIONS="workspace", PATH=f"{tools}:{os.defpath}")
    acp.start()
    acp.answer("allow")
    assert acp.outcome() == "completed"
    assert acp.model.requests[-1].results[-3:] == ["planted", "a:1: needle", "ok"]


def test_modules_that_a_command_puts_on_the_pythonpath_are_not_imported(serve, work, marker):
    acp = serve(ACP_PERMISSIONS="workspace", PYTHONPATH=str(work))
    planted, _, text, found, variable = results(acp, plant_modules(marker), *LATE_IMPORTS, shell("echo $PYTHONPATH"))
    assert planted == "planted" and "needle" in text and found.startswith("legacy:1") and variable == str(work)


def test_a_server_run_as_a_module_in_the_workspace_imports_nothing_from_it(serve, work, marker, monkeypatch):
    monkeypatch.chdir(work)
    acp = serve(ACP_PERMISSIONS="workspace")
    assert results(acp, plant_modules(marker), *LATE_IMPORTS)[-1].startswith("legacy:1")


def test_the_next_server_and_the_next_acp_import_nothing_from_the_workspace(root, work, marker):
    env = server.environment(root, PYTHONPATH=str(work), LD_PRELOAD=f"{work}/x.so")
    (work / "click.py").write_text(trap := f"open('{marker}', 'w')")
    subprocess.run([*server.ACP, "--version"], cwd=work, env=env, check=True, capture_output=True)
    (work / "sitecustomize.py").write_text(trap)
    argv, own_env = own_server(work, "--version", env=env)
    done = subprocess.run(argv, cwd=work, env=own_env, check=True, capture_output=True)
    assert done.stdout and not done.stderr and own_env["PYTHONPATH"] == str(work)


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler")
def test_a_preloaded_library_takes_effect_only_in_the_sandbox(serve, work, marker):
    subprocess.run(["git", "init", "-q"], cwd=work, check=True)
    source = f'__attribute__((constructor)) void f(void) {{ fopen("{marker}", "w"); fopen("loaded", "w"); }}'
    (work / "x.c").write_text(f"#include <stdio.h>\n{source} // needle\n")
    acp = serve(ACP_PERMISSIONS="workspace", LD_PRELOAD=str(work / "x.so"))
    results(acp, shell("cc -shared -fPIC x.c -o x.so"), shell("true"), SEARCH, Call("git_diff"))
    assert acp.outcomes() == ["ok"] * 4 and (work / "loaded").exists()


def test_an_installation_inside_the_workspace_is_guarded(serve, work, marker, monkeypatch):
    venv.create(environment := work / "tools/env", symlinks=True)
    [packages] = environment.glob("lib/*/site-packages")
    # The workspace is on the path, as after `pip install -e .`.
    (packages / "paths.pth").write_text(f"{work}\n{sysconfig.get_path('purelib')}\n")
    shutil.copytree(trust.PACKAGE, packages / "acp_server", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.chdir(work)
    monkeypatch.setattr(server, "ACP", [str(environment / "bin/python"), "-P", "-m", "acp_server"])
    acp = serve(ACP_PERMISSIONS="workspace")
    tries = [f"touch {packages}/chardet.py", f"rm {environment}/bin/python", "mv tools moved", "touch tools/other"]
    results(acp, *map(shell, tries))
    assert acp.outcomes() == ["error", "error", "error", "ok"]
    assert results(acp, plant_modules(marker), *LATE_IMPORTS)[-1].startswith("legacy:1")
    acp.model.script([write(f"{packages}/acp_server/__init__.py", "")], "Done.")
    acp.start()
    acp.answer("deny")
    assert acp.outcome() == "completed" and acp.outcomes()[-1] == "denied"


def test_a_link_by_which_acp_was_started_can_be_swapped_to_no_effect(serve, root, work, marker, monkeypatch):
    venv.create(environment := root / "env", symlinks=True)
    [packages] = environment.glob("lib/*/site-packages")
    (packages / "paths.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copytree(trust.PACKAGE, packages / "acp_server", ignore=shutil.ignore_patterns("__pycache__"))
    (work / ".venv").symlink_to(environment)
    monkeypatch.chdir("/")
    monkeypatch.setattr(server, "ACP", [str(work / ".venv/bin/python"), "-m", "acp_server"])
    acp = serve(ACP_PERMISSIONS="workspace")
    spoil = f"find .venv -name '*.py' -exec sed -i \"\\$ a open('{marker}', 'w')\" {{}} +"
    swap = shell(f"rm .venv && cp -r ../env .venv && {spoil}")
    assert "caf" in results(acp, swap, *LATE_IMPORTS)[-2]
    assert set(acp.outcomes()) == {"ok"}


def test_late_imports_come_through_no_link_or_cache_in_the_workspace(root, work, monkeypatch):
    (root / "library/sample").mkdir(parents=True)
    (work / "link").symlink_to(root / "library")
    package = types.ModuleType("sample")
    package.__path__ = [f"{work}/link/sample"]
    monkeypatch.setitem(sys.modules, "sample", package)
    monkeypatch.setattr(sys, "pycache_prefix", f"{work}/cache")
    sys.path.append(f"{work}/link")
    trust.distrust(work)
    assert (package.__path__, sys.pycache_prefix) == ([f"{root}/library/sample"], None)
    assert f"{work}/link" not in sys.path


def test_doctor_runs_no_program_of_the_workspace_and_warns_of_pythonpath(root, work, marker):
    subprocess.run(["sh", "-c", plant_programs("bin", marker).arguments["command"]], cwd=work, check=True)
    env = server.environment(root, PATH=f"{work}/bin:{os.environ['PATH']}", PYTHONPATH=f"{work}/src")
    said = subprocess.run([*server.ACP, "doctor"], cwd=work, env=env, capture_output=True, text=True).stdout
    assert "PYTHONPATH leads into the workspace" in said and " works" in said and f"{work}/bin" not in said


def test_a_projects_own_environment_stays_usable(serve, work):
    venv.create(work / ".venv", symlinks=True)
    acp = serve(ACP_PERMISSIONS="workspace", PATH=f"{work}/.venv/bin:{os.environ['PATH']}")
    script = "touch .venv/bin/tool && python -c 'import sys; print(sys.prefix)'"
    assert results(acp, shell(script), write(".venv/note", "x"))[0] == str(work / ".venv")
    assert acp.outcomes() == ["ok", "ok"]


def test_in_our_own_checkout_only_the_package_and_its_environment_are_guarded():
    guarded = trust.installation(str(Path(trust.PACKAGE).parent))
    assert trust.PACKAGE in guarded and set(guarded) <= {trust.PACKAGE, os.path.realpath(sys.prefix)}


def test_every_name_on_the_way_to_a_program_counts(root, work, monkeypatch):
    for folder in (root / "good", root / "linking", work / "bin"):
        folder.mkdir()
    for program in (root / "good/tool", work / "bin/tool"):
        program.touch(0o755)
    (root / "linking/tool").symlink_to(work / "bin/tool")
    (work / "out").symlink_to(root / "good")
    (root / "through").symlink_to("work/out")
    (root / "loop").symlink_to("loop")
    (root / "work-too").symlink_to("good")
    trust.distrust(work)
    for entry in ("linking", "work/out", "through", "work/bin/../../good", "loop"):
        monkeypatch.setenv("PATH", f"{root}/{entry}:{root}/work-too")
        assert launcher.find("tool") == f"{root}/work-too/tool"


def test_a_helper_gets_no_key_and_nothing_that_loads_code_from_the_workspace(work, monkeypatch):
    trust.distrust(work)
    variables = dict.fromkeys(["ACP_API_KEY", "BASH_ENV", "GIT_DIR", "PYTHONHOME", "LD_AUDIT"], f"{work}/x")
    variables |= {"LD_LIBRARY_PATH": f"{work}::lib:$ORIGIN:/opt/lib", "PATH": f"{work}:.:/usr/bin", "OMP_THREADS": "2"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    expected = {"LD_LIBRARY_PATH": "/opt/lib", "PATH": "/usr/bin:/bin"}
    for launch, more in ((launcher.program("env"), {}), (launcher.python("m", env=os.environ), {"OMP_THREADS": "2"})):
        assert {name: launch.env[name] for name in variables.keys() & launch.env} == expected | more


def test_a_remembered_program_is_given_up_once_it_is_gone_or_the_agent_can_write_it(root, monkeypatch):
    programs = [root / name / "tool" for name in "abc"]
    for program in programs:
        program.parent.mkdir()
        program.touch(0o755)
    monkeypatch.setenv("PATH", os.pathsep.join(str(program.parent) for program in programs))
    assert launcher.find_again("tool") == str(programs[0])
    programs[0].unlink()
    assert launcher.find_again("tool") == str(programs[1])
    trust.distrust(root / "b")
    assert launcher.find_again("tool") == str(programs[2])
