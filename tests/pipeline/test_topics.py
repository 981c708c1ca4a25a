"""Clusters of documents, and of embeddings with documents beside them, are told by terms and examples."""

import html
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from daskcluster import InputError, fit_table
from daskcluster.cli.main import commands
from daskcluster.pipeline import topics

WORDS = [
    ["wine", "grape", "cellar", "cork", "barrel"],
    ["goal", "keeper", "pitch", "league", "whistle"],
    ["orbit", "comet", "planet", "rocket", "lunar"],
    ["virus", "vaccine", "fever", "nurse", "ward"],
]


def documents(n_rows=600, shares=(0.5, 0.3, 0.2), seed=0):
    """Each has words of its topic among those of all, and an embedding near its topic's."""
    random = np.random.default_rng(seed)
    topic = random.choice(len(shares), n_rows, p=shares)
    texts = [
        " ".join(["the", "report", "of", *random.choice(WORDS[own], 4), "and", f"w{random.integers(80)}"])
        for own in topic
    ]
    vectors = 8 * np.eye(6)[topic] + random.normal(size=(n_rows, 6))
    return pd.DataFrame({"path": [f"s3/{i:x}.txt" for i in range(n_rows)], "body": texts, "e": list(vectors)})


@pytest.mark.parametrize("options", [{"text": "body"}, {}, {"metric": "cosine"}], ids=str)
def test_each_cluster_has_its_topics_terms_and_its_nearest_documents(tmp_path, options):
    result = fit_table(documents(), 3, output=tmp_path, **options)
    summary, labels = (
        json.loads((tmp_path / "summary.json").read_text()),
        pd.read_parquet(tmp_path / "labels.parquet"),
    )
    clusters, page = pd.read_csv(tmp_path / "clusters.csv"), (tmp_path / "report.html").read_text()
    assert summary["documents"] == "body"
    for id, cluster in enumerate(summary["clusters"]):
        terms = summary["terms"][str(id)]
        assert set(terms[:5]) == set(WORDS[id])
        assert not {"the", "of", "and"} & set(terms)
        assert cluster["traits"] == ", ".join(terms[:6])
        nearest = labels[labels.cluster == id].sort_values("distance", kind="stable").body.iloc[0]
        assert cluster["typical"][0] == clusters.typical[id] == nearest
        assert clusters.terms[id] == ", ".join(terms)
        assert f"<bdi>{terms[0]}</bdi>" in page
    assert "e[0]" not in page.split("<footer>")[0]
    assert ("e[0]" in result.clusters) == ("text" not in options)
    assert "wine" not in result.clusters


@pytest.mark.parametrize("options", [{"text": "body"}, {}], ids=str)
def test_the_description_is_the_same_for_any_parts(tmp_path, monkeypatch, options):
    monkeypatch.setattr(topics, "_SAMPLE_ROWS", 200)
    monkeypatch.setattr("daskcluster.profiles.digest.SAMPLE_CELLS", 1500)
    frame = documents()
    for part, (start, stop) in enumerate([(0, 7), (7, 400), (400, 600)]):
        frame[start:stop].to_parquet(tmp_path / f"{part}.parquet", index=False)
    whole = fit_table(frame, 3, **options)
    monkeypatch.setattr("daskcluster.tables.sources.formats.PART_BYTES", 4000)
    split = fit_table(tmp_path, 3, **options)
    assert split.summary["terms"] == whole.summary["terms"]
    pd.testing.assert_frame_equal(split.clusters, whole.clusters)


def test_documents_are_found_among_other_text_and_can_be_named():
    frame = documents().assign(kind=["news", "blog"] * 300, title=lambda own: own.body.str[14:] + " x")
    assert fit_table(frame, 3).summary["documents"] == "body"
    named = fit_table(frame, 3, describe=["title", "kind"]).summary
    assert (named["documents"], list(named["described"]), named["notes"]) == ("title", ["kind"], [])
    assert "terms" not in fit_table(frame[["path", "kind", "e"]], 3).summary


def test_numbered_columns_are_an_embedding_and_measurements_are_not():
    frame = documents(200)
    numbers = pd.DataFrame(np.repeat(np.stack(frame.e), 11, axis=1))
    assert "wine" in fit_table(numbers.add_prefix("e").assign(body=frame.body), 3).summary["terms"]["0"]
    named = numbers.rename(columns=lambda number: f"length_{'abcdefghijk'[number % 11]}{number}")
    assert "terms" not in fit_table(named.assign(body=frame.body), 3).summary


def test_a_cluster_without_documents_has_no_terms():
    frame = documents()
    frame["body"] = frame.body.mask(frame.body.str.contains("|".join(WORDS[2])))
    summary = fit_table(frame, 3).summary
    assert (summary["terms"]["2"], summary["clusters"][2]["typical"]) == ([], [])
    assert summary["clusters"][2]["traits"] == "no telling terms"


@pytest.mark.parametrize("options", [{"text": "body"}, {}], ids=str)
def test_one_cluster_is_told_by_its_commonest_terms(options):
    assert set(fit_table(documents(), 1, **options).summary["terms"]["0"][:6]) >= set(WORDS[0])


def test_documents_stay_text_everywhere(tmp_path):
    start, frame = "=1+1 <b>[red]\x1b[2J", documents(90)
    frame.assign(body=start + frame.body).to_parquet(tmp_path / "in.parquet")
    arguments = ["fit", str(tmp_path / "in.parquet"), "-k", "3", "-o", str(tmp_path / "out")]
    shown = CliRunner().invoke(commands, arguments, catch_exceptions=False).stdout
    assert '"=1+1 <b>[red] [2J' in shown
    assert "\x1b" not in shown
    assert pd.read_csv(tmp_path / "out/clusters.csv").typical.str.startswith("'" + start).all()
    page = (tmp_path / "out/report.html").read_text()
    assert html.escape(start) in page
    assert start not in page


def test_a_new_topic_is_drift_and_other_documents_of_the_old_ones_are_not(tmp_path):
    fit_table(documents(), 3, text="body", output=tmp_path)
    same = fit_table(documents(seed=1), previous=tmp_path).summary
    assert (same["drift"]["detected"], same["drift"]["relabelled"]) == (False, 0)
    assert [set(terms[:5]) for terms in same["terms"].values()] == list(map(set, WORDS[:3]))
    drift = fit_table(documents(600, (0.4, 0.24, 0.16, 0.2), 2), 4, previous=tmp_path).summary["drift"]
    assert (drift["detected"], drift["new"], drift["vanished"]) == (True, [3], [])
    assert any(f"'body' has '{word}' in" in drift["verdict"] for word in WORDS[3])


def test_a_topic_that_gives_way_to_one_of_new_words_passes_on_no_id():
    def topics_only(shares):
        return documents(shares=shares).body.str.split().str[3:7].str.join(" ").to_frame()

    monday = fit_table(topics_only((0.5, 0.3, 0.2)), 3, text="body")
    drift = fit_table(topics_only((0.5, 0.3, 0, 0.2)), previous=monday).summary["drift"]
    assert (drift["detected"], drift["new"], drift["vanished"]) == (True, [3], [2])


def test_embeddings_cannot_follow_terms():
    with pytest.raises(InputError, match="none of this run's features"):
        fit_table(documents(), previous=fit_table(documents(), 3, text="body"), columns=["e"])


def test_stop_words_leave_the_terms_beside_an_embedding():
    def terms(**options):
        return {
            term for each in fit_table(documents(), 3, **options).summary["terms"].values() for term in each
        }

    assert {"wine", "goal", "orbit"} <= terms()
    assert terms(stop_words=["Wine", "goal"]) & {"wine", "goal", "orbit"} == {"orbit"}
    numbers = pd.DataFrame({"x": np.arange(20.0) ** 2})
    assert "stop_words was not used" in fit_table(numbers, 2, stop_words=["wine"]).summary["notes"][-1]


def test_documents_with_no_clear_k_get_enough_topics_to_read():
    random = np.random.default_rng(0)
    noise = pd.DataFrame(
        {"body": [" ".join(f"w{i}" for i in random.integers(300, size=6)) for _ in range(750)]}
    )
    assert fit_table(noise, text="body").summary["n_clusters"] == 15
    assert fit_table(noise, "2..4", text="body").summary["n_clusters"] <= 4
    assert fit_table(documents(), text="body").summary["n_clusters"] == 3


def test_every_column_of_text_is_offered():
    frame = documents().assign(title=lambda frame: "On " + frame["path"])[["title", "body"]]
    with pytest.raises(InputError, match=r"title.* or .*body"):
        fit_table(frame, 3)
