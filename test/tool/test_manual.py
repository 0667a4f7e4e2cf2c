"""Runs the manual's commands on the sample, and its Python, as they are written."""

import re
import shlex
from pathlib import Path

import pytest

import support

ROOT = Path(__file__).parents[2]
PAGES = "\n".join((ROOT / name).read_text() for name in ("README.md", "docs/commands.md"))
COMMANDS = sorted(set(re.findall(r"^    convgemm (doctor$|.*samples/.*)", PAGES, re.MULTILINE)))
TIME = r" +\d+\.\d"
EXPECTED = {
    "doctor": r"ok +convolution +compiles, and is right",
    "compile": "^$",
    "explain": r"1 convolution, 1 distinct; 0 left to IREE(.|\n)*M 512, N 32, K 144",
    "bench": rf"16->32 3x3 +1{TIME * 2}.*x\nwhole model{TIME * 2}.*x\n",
}


@pytest.mark.parametrize("line", COMMANDS)
def test_command(command, line):
    Path("samples").symlink_to(ROOT / "samples")
    words = shlex.split(line)
    assert re.search(EXPECTED[words[0]], command(*words))
    for option in {"-o", "--html"} & set(words):
        assert Path(words[words.index(option) + 1]).stat().st_size


def test_every_command_has_an_example():
    assert {line.split()[0] for line in COMMANDS} == EXPECTED.keys()


def test_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("samples").symlink_to(ROOT / "samples")
    names = {}
    for page in ("README.md", "docs/python.md"):
        for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
            exec(block, names)
    support.assert_close(names["y"], names["model"](names["x"]).detach())
    assert (names["result"] == 144).all()
