import inspect
import re
from pathlib import Path

import pytest
from sklearn.utils import estimator_checks

from daskcluster import KMeans

WEIGHT_CHECK = {
    f"check_sample_weight_equivalence_on_{kind}_data": "random draws differ between weights and repeated rows"
    for kind in ("dense", "sparse")
}


@estimator_checks.parametrize_with_checks(
    [KMeans(algorithm=algorithm) for algorithm in ("auto", "lloyd", "macqueen", "hartigan-wong")],
    expected_failed_checks=lambda _: WEIGHT_CHECK,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_set_output_transform_pandas,
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_dataframe_checks(check):
    check("KMeans", KMeans(3, algorithm="lloyd"))


def test_the_manual_shows_the_true_signatures():
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    shown = dict(re.findall(r"^\| `(?:KMeans\.)?(\w+)(\(.*?\))`", page, re.MULTILINE))
    assert {"fit", "partial_fit", "score"} <= set(shown)
    for name, text in shown.items():
        signature = inspect.signature(getattr(KMeans(), name))
        plain = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
        assert text.replace('"', "'") == str(inspect.Signature(plain))
