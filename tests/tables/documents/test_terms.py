from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from daskcluster.tables.documents.terms import count_terms


def counted(column):
    terms, counts = count_terms(column)
    words = terms.to_pylist()
    return [Counter({words[i]: n for i, n in enumerate(row) if n}) for row in counts.toarray()]


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("The cat's CAT, a dog;dog_house", "the cat cat dog dog house"),
        (
            "Cafe\u0301 CAFÉ \ufb01n \uff21\uff22 hy\u00adphen \u0130stanbul",
            "café café fin ab hyphen istanbul",
        ),
        ("mp3 2024 3.5 x", "mp3"),
        ("see https://example.org/page<br/> fish&amp;chips<br />now", "see fish chips now"),
        ("Привет, МИР हिन्दी भाषा 한국어", "привет мир हिन्दी भाषा 한국어"),
        ("机器学习。猫 iPhoneケース", "机器 器学 学习 猫 iphone ケース"),
        ("แมวกิน", "แม มว วกิ กิน"),
        ("f" * 41 + " short", "short"),
    ],
)
def test_terms(text, terms):
    assert counted(pa.array([text])) == [Counter(terms.split())]


@pytest.mark.parametrize("column", [pa.array([None, "", " ?! "]), pa.nulls(2), pa.array([], pa.string())])
def test_documents_without_terms(column):
    assert counted(column) == [Counter()] * len(column)


def test_plain_words_are_counted_as_by_scikit_learn():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcÉÖ"), rng.integers(1, 4))) for _ in range(60)]
    texts = ["".join(w + rng.choice([" ", ", ", "-", "\n"]) for w in rng.choice(words, n)) for n in range(40)]
    analyze = CountVectorizer().build_analyzer()
    column = pa.chunked_array([texts[:7], texts[7:]]).slice(3)
    assert counted(column) == [Counter(analyze(text)) for text in texts[3:]]
