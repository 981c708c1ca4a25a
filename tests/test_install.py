import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parent.parent


def run(*command, cwd):
    subprocess.run([str(word) for word in command], cwd=cwd, check=True)


def wheel(folder):
    run(sys.executable, "-m", "build", "--outdir", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


@pytest.mark.servers
@pytest.mark.parametrize("package", [wheel, lambda _: f"git+{ROOT.as_uri()}"], ids=["wheel", "git"])
def test_runs_the_main_job_outside_the_checkout(tmp_path, package):
    home = tmp_path / "environment"
    run(sys.executable, "-m", "venv", home, cwd=tmp_path)
    python = shutil.which("python", path=home / "bin")
    run(python, "-m", "pip", "install", "--quiet", "--no-deps", package(tmp_path), cwd=tmp_path)
    # The dependencies are borrowed, to save minutes. A folder added this way brings no editable install.
    (next(home.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(home / "bin" / "daskcluster", "example", "people.csv", cwd=tmp_path)
    run(home / "bin" / "daskcluster", "fit", "people.csv", "-k", "3", "-o", "sizes", cwd=tmp_path)
    assert set(pd.read_csv(tmp_path / "sizes" / "labels.csv")["cluster"]) == {0, 1, 2}
    assert list(home.glob("lib/*/site-packages/daskcluster/kernels/__pycache__/*.nbc"))
