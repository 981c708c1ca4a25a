from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from daskcluster.errors import InputError
from daskcluster.tables.documents import tally, vocabulary
from daskcluster.tables.documents.stop_words import find_stop_words
from daskcluster.tables.documents.terms import count_terms
from daskcluster.tables.features.encoding import Features
from daskcluster.tables.passes import keeping


@pytest.fixture
def texts():
    """Words by Zipf's law between stop words, under a signature."""
    rng = np.random.default_rng(0)
    return [
        " ".join(f"w{n} {rng.choice(['the', 'of', 'and'])}" for n in rng.zipf(1.3, rng.integers(4, 12)))
        + f", regards topic{i % 5}"
        for i in range(400)
    ]


@pytest.mark.parametrize("kept", [True, False])
@pytest.mark.parametrize("name", ["notes.csv", "notes.parquet", "notes.jsonl"])
def test_weights_are_those_of_scikit_learn(load, save, texts, small_parts, name, kept):
    loaded = load(save({"id": range(400), "Body": texts}, name), text="body", stop_words=("W2",), kept=kept)
    theirs = TfidfVectorizer(sublinear_tf=True, min_df=2, max_df=0.8, stop_words=["the", "of", "and", "w2"])
    expected = theirs.fit_transform(texts).toarray()
    assert loaded.features.names == theirs.get_feature_names_out().tolist()
    np.testing.assert_allclose(loaded.values.toarray(), expected, rtol=1e-6)
    stored = Features.from_record(loaded.features.to_record())
    assert (stored.transform(pa.table({"Body": texts})).values != loaded.values).nnz == 0


def test_counts_come_back_from_the_disk(load, save, texts, small_parts, monkeypatch):
    path = save({"id": range(400), "t": texts})
    expected = load(path, text="t").values
    monkeypatch.setattr(keeping, "_MEMORY_SHARE", 0)
    assert (load(path, text="t").values != expected).nnz == 0


@pytest.mark.parametrize("rows_a_group", [7, 90, 400])
def test_a_bounded_count_gives_the_commonest_terms(load, save, texts, small_parts, monkeypatch, rows_a_group):
    monkeypatch.setattr(tally, "CAPACITY", 300)
    monkeypatch.setattr(vocabulary, "MOST_TERMS", 25)
    counts = Counter(word for text in texts for word in set(text.replace(",", "").split()))
    assert len(counts) > 300
    words = [w for w, n in counts.items() if n > counts.total() / 301 and w[0] in "wt" and w != "the"]
    words = sorted(sorted((w for w in words if counts[w] <= 320), key=lambda w: (-counts[w], w))[:25])
    text = load(save({"t": texts}, "t.parquet", row_group_size=rows_a_group), text="t").features.text
    assert dict(zip(text.vocabulary, text.documents, strict=True)) == {word: counts[word] for word in words}


def test_documents_without_a_known_word_get_no_features(load, save):
    cells = ["red wine", None, "", "N/A", "unheard", "red car", "null", "null", "wine car", "red skip"]
    path = save(pd.DataFrame({"t": cells, "w": [1] * 9 + [0]}), "t.parquet")
    loaded = load(path, text="t", weight_column="w")
    assert loaded.features.text.documents == (2, 2, 2)
    assert np.flatnonzero(loaded.features.kept(pa.table({"t": cells}))).tolist() == [0, 5, 8, 9]
    assert loaded.chunks[0][1].tolist() == [1, 1, 1, 0]
    assert "Left out 6 rows" in loaded.notes
    with pytest.raises(InputError, match="missing value in data row 2"):
        load(path, text="t", missing="error")


@pytest.mark.parametrize(
    ("text", "languages", "left"),
    [
        ("all the men with a hat die from thirst", ("English",), "men hat die thirst"),
        ("die Katze mit dem Hut und der Hund", ("German",), "katze hut hund"),
        ("men hat wool", (), "men hat wool"),
    ],
)
def test_stop_words_are_those_of_the_language(text, languages, left):
    found = count_terms(pa.array([text]))
    stop = find_stop_words(found.terms, found.documents)
    assert (stop.languages, found.terms.filter(~stop.mask).to_pylist()) == (languages, left.split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": "n"}, "holds int64, but text needs a column of text"),
        ({"text": "t", "exclude": ("t",)}, "also excluded"),
        ({"text": "t"}, "no words to cluster on"),
        ({"exclude": ("n",)}, "text='t'"),
    ],
)
def test_refusals(load, save, options, message):
    with pytest.raises(InputError, match=message):
        load(save({"t": ["one thing", "some other", "last entry"], "n": [4, 9, 2]}, "t.parquet"), **options)
