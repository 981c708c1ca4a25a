import datetime
import decimal
import json
import re
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from scipy.cluster import hierarchy
from sklearn.decomposition import PCA

from daskcluster.profiles.digest import make_digest
from daskcluster.profiles.space import Space
from daskcluster.profiles.traits import Contrast
from daskcluster.report.content import Content
from daskcluster.report.fit_charts import dendrogram
from daskcluster.report.page import MOST_CLUSTERS, render
from daskcluster.report.row_charts import picture


def sections(page):
    return dict(re.findall(r'<section id="(\w+)">(.*?)</section>', page, re.DOTALL))


def figure_in(section):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', section)[1])


def one_cluster(n_rows, rows=None):
    zeros = np.zeros(n_rows)
    digest = make_digest(
        zeros[:, None], zeros.astype(int), zeros, np.arange(n_rows), centers=np.zeros((1, 1)), rows=rows
    )
    space = Space(("x",), np.zeros(1), np.ones(1))
    return Content("title", digest, space, np.array([0]), Contrast.of(digest, space))


def test_sections_appear_only_where_they_apply(make_result):
    always = {"clusters", "means", "picture", "typical", "farthest", "preparation"}
    assert set(sections(render(one_cluster(1)))) == always
    assert set(sections(render(make_result()))) == always | {"drift", "choice", "tree", "errors", "facts"}


def test_the_size_does_not_grow_with_the_rows(make_result):
    small, large = (len(render(make_result(n_rows))) for n_rows in (5000, 200_000))
    assert large < small + 10_000


def test_the_heat_map_has_the_means_in_the_inputs_units_under_their_ids(make_result):
    result = replace(make_result(), ids=np.array([9, 2, 5]))
    chart = figure_in(sections(render(result))["means"])
    (cells,) = chart["data"]
    assert cells["x"] == ["2", "5", "9", "All rows"]
    values, labels = result.space.to_input(result.digest.sample.cells), result.digest.sample.labels
    for name, texts in zip(chart["layout"]["yaxis"]["ticktext"], cells["text"], strict=True):
        column = values[:, result.space.names.index(name)]
        expected = [column[labels == cluster].mean() for cluster in (1, 2, 0)] + [column.mean()]
        np.testing.assert_allclose(np.array(texts, float), expected, atol=0.5)


def test_the_picture_is_scikit_learns_pca(make_result):
    result = make_result(n_features=40)
    dots = picture(result, np.arange(3))[0]["data"][0]
    expected = PCA(2).fit_transform(result.digest.sample.cells)[[row - 1 for _, row in dots["customdata"]]]
    np.testing.assert_allclose(np.abs([dots["x"], dots["y"]]).T, abs(expected), atol=0.01)


def test_the_dendrogram_has_the_heights_and_branches_of_scipys():
    linkage = hierarchy.linkage(np.random.default_rng(0).normal(size=(300, 2)), "ward")
    clusters = hierarchy.fcluster(linkage, 3, "maxclust") - 1
    tree = SimpleNamespace(linkage=linkage, sizes=np.ones(300, int), clusters=clusters)
    *lines, tips = dendrogram(tree, np.arange(3))["data"]
    expected = hierarchy.dendrogram(linkage, 40, "lastp", no_plot=True)
    heights = sorted(height for line in lines for height in line["y"][2::4])[::2]
    np.testing.assert_allclose(heights, sorted(link[1] for link in expected["dcoord"]), atol=1e-3)
    sizes = [int(text.strip("()")) if "(" in text else 1 for text in expected["ivl"]]
    assert [int(text.split()[0]) for text in tips["text"]] == sizes


def test_past_the_limit_the_page_says_which_clusters_it_shows(make_result):
    section = sections(render(make_result(2000, 2, MOST_CLUSTERS + 20)))["clusters"]
    assert f"the {MOST_CLUSTERS} largest" in section and section.count('class="chip"') == MOST_CLUSTERS


def test_markup_in_users_text_is_escaped_everywhere(make_result):
    text = "</script><b id=x>"
    assert "<b id=x" not in render(make_result(text=text, names=[text + "1", text + "2", text + "3"]))


@pytest.mark.parametrize(
    ("column", "text"),
    [
        (pa.array(["0001"]).dictionary_encode(), "0001"),
        (pa.array(["viewed"], pa.string_view()), "viewed"),
        (pa.array([0.1], pa.float32()), "0.1"),
        (pa.array([123456789.25]), "123456789.25"),
        (pa.array([2**62]), str(2**62)),
        (pa.array([decimal.Decimal("1.50")]), "1.50"),
        (pa.array([datetime.date(2020, 2, 29)]), "2020-02-29"),
        (pa.array([1], pa.timestamp("ns")), "1970-01-01 00:00:00.000000001"),
        (pa.array([datetime.timedelta(hours=1)]), "1:00:00"),
        (pa.array([None]), ""),
    ],
)
def test_cells_of_any_type_are_shown_beside_a_vector_that_is_not(column, text):
    section = sections(render(one_cluster(1, pa.table({"vector": [[1, 2]], "cell": column}))))["typical"]
    assert f">{text}</td>" in section and "vector" not in section


def test_the_report_imports_nothing_slow():
    code = "import sys, daskcluster.report.page, daskcluster.drift.verdict; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"pandas", "scipy.linalg", "sklearn", "plotly.graph_objs"} & set(loaded.split())
