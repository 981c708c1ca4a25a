"""The machine that the figures come from, and the versions of the peers."""

import os
import platform
import re
import shutil
import subprocess
from importlib.metadata import distributions

import llvmlite.binding as llvm
import psutil

_PACKAGES = [
    *["dask", "numba", "scikit-learn", "scikit-learn-intelex", "faiss-cpu", "superkmeans", "dask-ml"],
    *["polars", "pandas", "fastcluster", "k-means-constrained", "pyspark"],
]


def main() -> None:
    installed = {each.name.replace("_", "-").lower(): each.version for each in distributions()}
    versions = [f"{name} {installed[name]}" for name in _PACKAGES if name in installed]
    if shutil.which("Rscript"):
        versions.append("R " + re.search(r"\d[\d.]+", subprocess.getoutput("Rscript --version"))[0])
    vectors = "with" if llvm.get_host_cpu_features().get("avx512f") else "without"
    print(
        f"\n{os.cpu_count()} cores ({platform.machine()}, {llvm.get_host_cpu_name()}, {vectors} AVX-512) and "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; {platform.system()}, "
        f"Python {platform.python_version()}.\nVersions: {', '.join(versions)}."
    )
