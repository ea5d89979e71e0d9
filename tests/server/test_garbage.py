"""A collection of cyclic garbage holds up every session, so a step must leave none."""

import pytest

from tests.support.model import Call, shell

STEPS = 30
# With the collector off, it counts what a collection would have to free whenever a file named `count` is written.
COUNTER = """
import gc, os, pathlib

gc.disable()
replace = os.replace

def counting_replace(source, target, **folders):
    if target == "count":
        pathlib.Path(__file__).with_name("garbage").write_text(str(gc.collect()))
    replace(source, target, **folders)

os.replace = counting_replace
"""


@pytest.mark.parametrize("mode", ["workspace", "full"])
def test_commands_and_file_tools_leave_no_circles_of_objects(serve, root, mode):
    (root / "counter").mkdir()
    (root / "counter/sitecustomize.py").write_text(COUNTER)
    acp = serve(PYTHONPATH=str(root / "counter"))

    def garbage_after_steps(numbers):
        steps = [[shell(f"echo {n} | tee {n}.txt"), Call("read_file", {"path": f"{n}.txt"})] for n in numbers]
        acp.model.script(*steps, Call("write_file", {"path": "count", "content": str(numbers)}), "Done.")
        assert acp.run(settings={"permissions": mode}) == "completed" and set(acp.outcomes()) == {"ok"}
        return int((root / "counter/garbage").read_text())

    assert garbage_after_steps(range(2)) > 0  # from the imports
    assert garbage_after_steps(range(2, STEPS + 2)) < 3 * STEPS
