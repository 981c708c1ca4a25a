import numpy as np
import pytest

from daskcluster.profiles.digest import make_digest
from daskcluster.profiles.space import Space
from daskcluster.profiles.traits import Contrast, describe
from daskcluster.wording import number


def digest_of(values, labels):
    centers = np.array([values[labels == cluster].mean(axis=0) for cluster in np.unique(labels)])
    distances = np.linalg.norm(values - centers[labels], axis=1)
    return make_digest(values, labels, distances, np.arange(len(labels)), centers=centers)


def phrases(digest, space):
    return describe(Contrast.of(digest, space), digest.sizes)


def test_words_name_the_strongest_features_and_skip_a_constant():
    labels = np.repeat([0, 1, 2], 30)
    values = np.column_stack([np.array([-1, 0, 1])[labels], np.full(90, 0.1), np.arange(90) % 2])
    space = Space(("height", "constant", "noise"), np.zeros(3), np.ones(3))
    assert phrases(digest_of(values, labels), space) == ["low height", "close to the average", "high height"]


def test_categories_are_told_as_shares():
    labels = np.repeat([0, 1], 10)
    digest = digest_of((np.arange(20) < 9)[:, None] * 1.0, labels)
    space = Space(("plan=gold",), np.zeros(1), np.ones(1), kinds=("category",))
    assert phrases(digest, space) == ["mostly plan=gold", "rarely plan=gold"]
    (trait,) = Contrast.of(digest, space).traits(0)
    assert (trait.value, trait.overall) == ("90%", "45%")


def test_the_variance_explained_is_one_less_the_inertia_over_the_total():
    values = np.random.default_rng(0).normal(size=(200, 3))
    digest = digest_of(values, (values[:, 0] > 0).astype(int))
    contrast = Contrast.of(digest, Space(("a", "b", "c"), np.full(3, 5), np.full(3, 2)))
    assert contrast.explained == pytest.approx(1 - digest.inertia / (200 * values.var(axis=0).sum()))
    np.testing.assert_allclose(
        contrast.scores(np.arange(2), np.arange(3)), (digest.means - values.mean(axis=0)) / values.std(axis=0)
    )


@pytest.mark.parametrize(
    ("value", "resolution", "text"),
    [
        (2008.031, 0.8, "2008.03"),
        (54321.9, 20_000, "54,322"),
        (0.99412, 0.003, "0.9941"),
        (-1e-17, 1, "0.0"),
        (0, 0, "0"),
        (1e12, 0.1, "1e+12"),
        (3.14159e-9, 1e-9, "3.142e-09"),
    ],
)
def test_numbers_show_the_digits_that_matter(value, resolution, text):
    assert number(value, resolution) == text
