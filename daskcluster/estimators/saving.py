"""An estimator from the record that its `save` wrote."""

import numpy as np

import daskcluster
from daskcluster.algorithms.methods import narrowed_model_from_record
from daskcluster.estimators.base import Clusterer
from daskcluster.storage.model_file import Record, require


def restore_estimator(record: Record) -> Clusterer:
    kind = getattr(daskcluster, record["estimator"])
    require(issubclass(kind, Clusterer))
    estimator = kind(**record["parameters"])
    model, estimator._used = narrowed_model_from_record(record)
    estimator._adopt(kind._FIT.from_record(model, record["fit"]))
    estimator._columns = record["columns"]
    estimator._dims = record.get("dims")
    if record["named"]:
        estimator.feature_names_in_ = np.array(record["columns"], dtype=object)
    return estimator
