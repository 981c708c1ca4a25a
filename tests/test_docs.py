"""The manual's examples run, and its links lead somewhere."""

import contextlib
import io
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from daskcluster.cli.example import write_example
from daskcluster.cli.main import commands

ROOT = Path(__file__).parent.parent
REFERENCE = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIALS = sorted((ROOT / "docs/tutorials").glob("*.md"))
PAGES = REFERENCE + TUTORIALS
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d+)?)")


def blocks(page, language):
    return [code for kind, code in BLOCK.findall(page.read_text()) if kind == language]


def run_commands(code):
    printed = ""
    for line in code.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "daskcluster"
        result = CliRunner().invoke(commands, arguments)
        assert result.exit_code == int(line.partition("# exits with ")[2] or 0), result.output
        printed += result.output
    return printed


def follow(page):
    """Does what a tutorial says. Yields each block of output, with what the step before it printed."""
    names, printed = {}, ""
    for block in BLOCK.finditer(text := page.read_text()):
        kind, code = block.groups()
        if kind == "sh":
            printed = run_commands(code)
        elif kind == "python":
            with contextlib.redirect_stdout(io.StringIO()) as output:
                exec(code, names)
            printed = output.getvalue()
        elif kind == "yaml":
            Path(re.findall(r"Save this as `(.*?)`", text[: block.start()])[-1]).write_text(code)
        elif kind == "text":
            yield code, printed


def is_near(said, real):
    """Another processor's rounding can move a few rows. A lone digit may be an id: it must match."""
    last_digit = 0.1 ** len(said.partition(".")[2])
    value = pytest.approx(float(said.replace(",", "")), rel=0.03, abs=3 * last_digit * (len(said) > 1))
    return float(real.replace(",", "")) == value


def shows(shown, line):
    """The same words, with `...` for any, and nearly the same numbers."""
    pieces = NUMBER.split(" ".join(shown.split()))
    pattern = NUMBER.pattern.join(".*".join(map(re.escape, words.split("..."))) for words in pieces[::2])
    found = re.fullmatch(pattern, " ".join(line.split()))
    return found and all(map(is_near, pieces[1::2], found.groups()))


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
def test_a_tutorial_prints_what_it_shows(page, empty_folder):
    for shown, printed in follow(page):
        assert shown.strip(), printed
        lines = iter(printed.splitlines())
        for expected in shown.splitlines():
            if expected.strip(". "):
                assert any(shows(expected, line) for line in lines), f"{expected}\nis not in\n{printed}"


@pytest.mark.parametrize(
    "page", [page for page in REFERENCE if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples(page, empty_folder):
    """Each example defines its inputs, apart from the reader's files."""
    for name in ("customers.csv", "new-customers.csv"):
        write_example(name, 300, seed=len(name))
    Path("nightly.yaml").write_text("input: customers.csv\noutput: segments\nn_clusters: 3\n")
    for code in blocks(page, "python"):
        if "segments" in code:
            run_commands("daskcluster run nightly.yaml")
        exec(code, {"__name__": "__main__"})


def test_the_readmes_commands(empty_folder):
    lines = [line for code in blocks(ROOT / "README.md", "sh") for line in code.splitlines()]
    run_commands("\n".join(line for line in lines if line.startswith("daskcluster ")))
    assert Path("segments/report.html").exists()


def test_every_benchmark_has_its_place():
    suites = {path.stem for path in (ROOT / "benchmarks").glob("[!_]*.py") if "def main(" in path.read_text()}
    assert suites <= set(re.findall(r"<!-- end of (\w+) -->", (ROOT / "docs/benchmarks.md").read_text()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
