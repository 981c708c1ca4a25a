"""What the fit of a Gaussian mixture can be asked for."""

import math
from dataclasses import dataclass
from typing import Literal

from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.algorithms.settings import Auto, IterativeSettings
from daskcluster.errors import InputError
from daskcluster.options.declaration import choice, option
from daskcluster.options.parsers import amount, or_auto
from daskcluster.wording import mention

Covariance = Literal["full", "tied", "diag", "spherical"]

MOST_MOMENTS = 2**25
_BYTES_PER_MOMENT = 64


@dataclass(frozen=True)
class MixtureSettings(IterativeSettings):
    covariance: Covariance = choice("full", Covariance, "Mixture: the form of the clusters' covariances.")
    reg_covar: float | Auto = option("auto", or_auto(amount), "X", "Mixture: added to every variance.")
    start_only: bool = False  # stop ahead of the first round

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reg_covar == math.inf:
            raise InputError(f"{mention('reg_covar')} is infinite; give a small number, or auto.")

    def require_metric(self, metric: str) -> None:
        if metric != "euclidean":
            raise InputError(
                f"A Gaussian mixture is not defined for the metric {metric}; remove {mention('metric')}, or "
                f"choose another {mention('algorithm')}."
            )

    def require_room(self, n_features: int) -> None:
        """Refuse covariances that are past the limit."""
        full = has_correlations(self.covariance)
        if (moments := self.n_clusters * n_features ** (1 + full)) > MOST_MOMENTS:
            remedy = "use diag covariances" if full else "ask for fewer components"
            raise InputError(
                f"{self.n_clusters:,} components with {self.covariance} covariances of {n_features:,} "
                f"features would need about {moments * _BYTES_PER_MOMENT / 1e9:,.1f} GB in every task. The "
                f"limit is {MOST_MOMENTS:,} sums; {remedy}, or reduce the features, as by PCA."
            )

    def as_kmeans(self) -> KMeansSettings:
        return KMeansSettings.among(vars(self))


def has_correlations(covariance: Covariance) -> bool:
    return covariance in ("full", "tied")


def covariance_shape(covariance: Covariance, k: int, d: int) -> tuple[int, ...]:
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[covariance]


def n_parameters(covariance: Covariance, k: int, d: int) -> int:
    """The free parameters of a mixture of k components in d features."""
    triangle = d * (d + 1) // 2
    return {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}[covariance] + k * d + k - 1
