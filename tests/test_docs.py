"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from daskcluster import run_job
from daskcluster.cli.example import write_example
from daskcluster.cli.main import commands

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def readers_files(tmp_path, monkeypatch):
    """What the examples take for granted."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    for name in ("customers.csv", "new-customers.csv"):
        write_example(name, 300, seed=len(name))
    Path("nightly.yaml").write_text("input: customers.csv\noutput: segments\nn_clusters: 3\n")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples(page, readers_files, blobs):
    for code in blocks(page, "python"):
        if "segments" in code:
            run_job("nightly.yaml")
        given = {"X": blobs(6000), "new_rows": blobs(5), "dataframe": pd.read_csv("new-customers.csv")}
        exec(code, given | {"__name__": "__main__"})


def test_the_readmes_commands(readers_files):
    lines = [line for code in blocks(ROOT / "README.md", "sh") for line in code.splitlines()]
    calls = [shlex.split(line, comments=True)[1:] for line in lines if re.match("daskcluster .*csv", line)]
    assert calls
    for arguments in calls:
        assert CliRunner().invoke(commands, arguments).exit_code == 0
        assert Path(arguments[arguments.index("-o") + 1], "summary.json").exists()


def test_the_tutorial_prints_what_it_shows(data_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(data_folder / "tables/telco.csv", tmp_path)
    page, printed = ROOT / "docs/tutorial.md", ""
    for code in blocks(page, "sh"):
        result = CliRunner().invoke(commands, shlex.split(code.replace("\\\n", " "))[1:])
        assert result.exit_code == 0, result.output
        printed += " ".join(result.stdout.split())
    for line in re.findall(r"^ +Churn=.*|^ +\d +[\d,]+ +\S+%", "".join(blocks(page, "text")), re.MULTILINE):
        assert " ".join(line.split()) in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
