import json
import os
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from daskcluster.cli.main import commands
from daskcluster.jobs import status
from daskcluster.jobs.job import OPTIONS
from daskcluster.jobs.lease import Lease, latest
from daskcluster.jobs.output import Output


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Runs a command in this process, in a folder that holds people.csv."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, exit_code=0):
        result = CliRunner().invoke(commands, arguments, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    call("example", "people.csv")
    return call


def test_the_example_reads_as_three_sizes(call):
    result = call("fit", "people.csv", "-k", "3", "-o", "sizes")
    assert "'customer_id' (an identifier)" in result.stdout
    assert "low height_cm" in result.stdout and "high height_cm" in result.stdout
    assert "600 rows in 3 clusters" in result.stdout
    assert [line.split()[2] for line in result.stderr.splitlines()][:2] == ["Reading", "Fitting"]
    assert "\x1b" not in result.output
    heights = pd.read_csv("sizes/clusters.csv").height_cm
    assert sorted(heights) == pytest.approx([158, 172, 186], abs=1)

    again = call("fit", "people.csv", "-k", "3", "-o", "sizes")
    assert "nothing to do" in again.stderr
    assert again.stdout == result.stdout


def test_the_example_replaces_nothing(call):
    call("example", "people.csv")
    assert "exists" in call("example", "people.csv", "--seed", "1", exit_code=2).stderr


def test_every_setting_is_an_option_and_is_documented(call):
    shown = call("fit", "--help").stdout
    page = (Path(__file__).parents[2] / "docs/command-line.md").read_text()
    for name in OPTIONS.keys() - {"input", "model"}:
        option = f"--{name.replace('_', '-')}"
        assert option in shown and option in page


def test_options_and_a_job_file_mean_the_same(call):
    call("fit", "people.csv", "-k2", "-o", "out", "--exclude", "weight_kg", "--exclude", "customer_id")
    Path("job.yaml").write_text(
        "input: people.csv\noutput: out\nn_clusters: 2\nexclude: [weight_kg, customer_id]"
    )
    assert "nothing to do" in call("run", "job.yaml").stderr


def test_options_for_reading_reach_the_reader(call):
    lines = ["a title", "длины|цены", "1,5|2", "1,6|2", "9,1|7", "total|11"]
    Path("odd.txt").write_bytes("\n".join(lines).encode("cp1251"))
    options = "--encoding cp1251 --separator | --decimal comma --header-row 2 --footer-rows 1"
    call("fit", "odd.txt", "-k", "2", "-o", "out", "--keep", "длины", "--na-values", "-200", *options.split())
    assert pd.read_csv("out/labels.csv")[["длины", "cluster"]].values.tolist() == [
        [1.5, 0],
        [1.6, 0],
        [9.1, 1],
    ]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit people.csv", "--output"),
        ("fit people.csv -o out -k three", "--n-clusters is 'three'"),
        ("fit people.csv -o out -k 3 --columns hieght_cm", "height_cm"),
        ("fit people.csv -o out -k 3 --size-min 5", "does not apply"),
        ("fit people.csv -o nowhere://out", "nowhere"),
        ("fit people.csv -o out -k 3 --scheduler nothing://127.0.0.1:1", "tcp://host:8786"),
        ("predict absent people.csv -o out", "no complete result"),
        ("predict absent people.csv -o out -k 3", "No such option"),
        ("run absent.yaml", "Cannot read the job file"),
        ("run people.csv", "must hold settings"),
        ("status absent", "no job and no result"),
        ("cancel absent", "no job and no result"),
    ],
)
def test_a_mistake_gets_one_message_and_exit_code_2(call, command, message):
    result = call(*command.split(), exit_code=2)
    assert message in result.stderr
    assert result.stderr.count("Error:") == 1
    assert os.listdir() == ["people.csv"]


def test_drift_gives_exit_code_3_with_the_result_shown(call):
    call("fit", "people.csv", "-k", "3", "-o", "sizes")
    pd.read_csv("people.csv").eval("weight_kg = weight_kg + 9").to_csv("later.csv", index=False)
    call("predict", "sizes", "later.csv", "-o", "tolerant")
    for _ in range(2):
        result = call("predict", "sizes", "later.csv", "-o", "strict", "--fail-on-drift", exit_code=3)
        assert "600 rows" in result.stdout
    call("status", "strict")
    assert json.loads(call("status", "strict", "--json", "--wait", exit_code=3).stdout)["state"] == "done"


def test_status_tells_a_dead_job_from_a_running_one(call, monkeypatch):
    monkeypatch.setattr(status, "REVIVAL", 0)
    state = Output("out").state
    with Lease(state) as lease:
        lease.progress = {"stage": "lloyd", "step": 7, "text": "lloyd, step 7"}
        lease.confirm()
        assert call("status", "out").stdout.startswith("running: lloyd, step 7")
        _, record = latest(state)
    state.write_json("lease-1.json", record | {"renewed": record["renewed"] - 60})
    assert call("status", "out", "--wait", exit_code=75).stdout.startswith("dead:")
    assert call("cancel", "out").stdout.startswith("dead:")


def test_column_names_stay_text_on_the_terminal(call):
    names = {"height_cm": "[/bold] :smile:", "weight_kg": "\x1b[2Jw"}
    pd.read_csv("people.csv").rename(columns=names).to_parquet("odd.parquet")
    result = CliRunner().invoke(commands, ["fit", "odd.parquet", "-k", "3", "-o", "out"], color=True)
    assert "low [/bold] :smile:" in result.stdout
    assert "\x1b" not in result.output


def test_many_clusters_make_a_short_table(call):
    result = call("fit", "people.csv", "-k", "40", "-o", "out", "--algorithm", "lloyd")
    assert "largest 20 of 40" in result.stdout
    assert len(result.stdout.splitlines()) < 35


def test_a_previous_result_made_another_way_is_pointed_out(call):
    call("fit", "people.csv", "-k", "3", "-o", "first", "--scale", "robust", "--na-values", "-1")
    call("fit", "people.csv", "--previous", "first", "-o", "same", "--scale", "robust", "--na-values", "-1")
    call("fit", "people.csv", "--previous", "first", "-o", "other", "--scale", "none")
    assert "made with another" not in Path("same/summary.json").read_text()
    assert "made with another --scale" in Path("other/summary.json").read_text()


def test_a_file_name_stays_text_in_an_error(call):
    result = CliRunner().invoke(commands, ["fit", "\x1b[2Ja\nb.csv", "-o", "out"], color=True)
    assert result.exit_code == 2 and "[2Ja b.csv" in result.output and "\x1b" not in result.output


def test_whole_numbers_are_shown_without_decimals_but_for_a_half(call):
    rooms, pay = [1, 2, 3, 4] * 5 + [9] * 21, [1013, 2020, 3031, 4040] * 5 + [90_001] * 21
    pd.DataFrame({"rooms": rooms, "pay": pay}).astype("float32").to_parquet("flats.parquet")
    shown = call("fit", "flats.parquet", "-k", "2", "-o", "out").stdout.split("median")[1]
    assert shown.split("─")[-1].split()[:18] == [
        *["rooms", "9", "2.5", "9", "to", "9", "1", "to", "4"],
        *["pay", "90,001", "2525.5", "90,001", "to", "90,001", "1013", "to", "4040"],
    ]
