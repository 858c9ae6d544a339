"""Every example in the manual runs, page by page, among the files of `likely demo .`."""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import matplotlib
import pytest
from matplotlib import pyplot

from tests.commands import run_likely

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
_BLOCK = re.compile(r"^( *)```(python|sh)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"(^|[|;&] *)likely ")
_ENDLESS = re.compile(r"likely serve|tail -[fF]")

_SHELL_SYNTAX = re.compile(r"[|;&<>$*`]")
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_GIVES_ROWS = re.compile(
    r"likely (anomaly (score|scan|apart|watch)|recommend (top|similar|predict)) (?!.*(-o |>))"
)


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


def _print_rows(*values, **options):
    """Stands for `print` in an example, which must have something to show."""
    for value in values:
        assert not (hasattr(value, "shape") and 0 in value.shape), "the example gives no rows"
        str(value)


def _run_block(code, page, names):
    for statement in ast.parse(code, page).body:
        if isinstance(statement, ast.Expr):
            _print_rows(eval(compile(ast.Expression(statement.value), page, "eval"), names))
        else:
            exec(compile(ast.Module([statement], []), page, "exec"), names)


def _run_command(command, folder):
    if _SHELL_SYNTAX.search(_QUOTED.sub("", command)) or not command.startswith("likely "):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=folder,
            env=os.environ | {"PATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    else:
        done = run_likely(shlex.split(command, comments=True)[1:], folder)
    allowed = (0, 1) if "--fail-on-alarm" in command else (0,)
    assert done.returncode in allowed, f"{command}\n{done.stderr[-3000:]}"
    if _GIVES_ROWS.search(command):
        header_lines = 0 if "--format json" in command else 1
        assert len(done.stdout.splitlines()) > header_lines, f"no rows from {command}"


def run(text, name, folder):
    """Python blocks share their names, and commands run between them in the page's order."""
    names = {"__name__": "__main__", "print": _print_rows}
    matplotlib.use("Agg")
    try:
        with chdir(folder):
            for language, line, code in examples(text):
                if language == "python":
                    _run_block("\n" * line + code, name, names)
                else:
                    _run_command(code, folder)
    finally:
        pyplot.close("all")


@pytest.mark.filterwarnings("ignore::likely.LikelyWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, demo, tmp_path):
    run(page.read_text(encoding="utf-8"), str(page), shutil.copytree(demo, tmp_path / "page"))


@pytest.mark.parametrize(
    "block",
    [
        "python\n1 / 0",
        "python\nimport polars\nprint(polars.DataFrame())",
        "python\nimport polars\npolars.DataFrame()",
        "sh\nlikely nothing",
        "sh\nlikely nothing | cat",
        "sh\nlikely recommend top shop.likely --user 007 --where 'price < 0'",
    ],
)
def test_an_example_that_fails_or_gives_no_rows_is_noticed(block, demo):
    with pytest.raises((AssertionError, ZeroDivisionError)):
        run(f"```{block}\n```", "page.md", demo)


def _prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))


def _links(page):
    """The file and the anchor of each link within the repository."""
    text = re.sub(r"`[^`\n]*`", "", _prose(page))
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", text):
        yield (page.parent / name if name else page), anchor


def _anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"(?m)^#+ (.*)", _prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name
)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in _links(page):
        assert target.exists()
        assert not anchor or anchor in _anchors(target), f"{target.name}#{anchor}"


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert set(others) <= {target for target, _ in _links(readme)}
