"""Every example in the manual runs, page by page, among the files of `likely demo .`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
_BLOCK = re.compile(r"^( *)```(python|sh)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"(^|[|;&] *)likely ")
_ENDLESS = re.compile(r"likely serve|tail -[fF]")

# Python blocks share their names, and commands run between them in the page's order.
_RUNNER = """
import ast, subprocess, sys
names = {"__name__": "__main__"}
for language, line, code in ast.literal_eval(sys.stdin.read()):
    if language == "python":
        exec(compile("\\n" * line + code, sys.argv[1], "exec"), names)
        continue
    status = subprocess.run(["bash", "-o", "pipefail", "-c", code], stdin=subprocess.DEVNULL)
    if status.returncode > ("--fail-on-alarm" in code) or status.returncode < 0:
        sys.exit(f"{sys.argv[1]}, block at line {line}: exit {status.returncode} from {code}")
"""


class Example(NamedTuple):
    language: str
    line: int
    code: str


def examples(text):
    for block in _BLOCK.finditer(text):
        code = re.sub(f"(?m)^{block[1]}", "", block[3])
        line = text.count("\n", 0, block.start()) + 1
        if block[2] == "python":
            yield Example("python", line, code)
            continue
        for command in code.replace("\\\n", " ").splitlines():
            if _COMMAND.search(command) and not _ENDLESS.search(command):
                yield Example("sh", line, command)


def run(text, name, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(
        [sys.executable, "-c", _RUNNER, name],
        input=repr([tuple(example) for example in examples(text)]),
        cwd=folder,
        env=os.environ | {"PATH": path, "MPLBACKEND": "Agg"},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, demo, tmp_path):
    folder = shutil.copytree(demo, tmp_path / "page")
    done = run(page.read_text(encoding="utf-8"), str(page), folder)
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize("block", ["```python\n1 / 0\n```", "```sh\nlikely nothing | cat\n```"])
def test_a_broken_example_is_noticed(block, tmp_path):
    assert run(block, "page.md", tmp_path).returncode != 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
