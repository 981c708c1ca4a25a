import numpy as np
import pandas as pd
import pytest

GROUPS = {"small": (0, 0, 0.5), "tall": (0, 8, 0.3), "wide": (8, 0, 0.2)}


@pytest.fixture
def write_people():
    """Writes a CSV of well-separated groups, each given as (x, y, share), with the truth in `group`."""

    def write_people(path, groups=GROUPS, rows=400, seed=0):
        random = np.random.default_rng(seed)
        places = np.array(list(groups.values()), float)
        truth = random.choice(len(groups), rows, p=places[:, 2] / places[:, 2].sum())
        points = (places[truth, :2] + random.normal(size=(rows, 2))) * [1000, 0.1]
        frame = pd.DataFrame({"group": np.array(list(groups))[truth], "x": points[:, 0], "y": points[:, 1]})
        path.parent.mkdir(parents=True, exist_ok=True)
        frame.to_csv(path, index=False)
        return frame

    return write_people


@pytest.fixture
def job(tmp_path, write_people):
    write_people(tmp_path / "people.csv")
    return {"input": tmp_path / "people.csv", "output": tmp_path / "out", "n_clusters": 3}


@pytest.fixture
def slow_job(tmp_path):
    """A job of many rounds, on noise that has no clusters to settle on."""
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).random((4000, 3)))
    settings = {"n_clusters": 12, "algorithm": "lloyd", "tol": 0}
    return {"input": str(tmp_path / "noise.npy"), "output": str(tmp_path / "out"), **settings}


@pytest.fixture
def snapshot():
    """Every file under a folder, with its content and the time of its last change."""

    def snapshot(folder):
        files = (path for path in folder.rglob("*") if path.is_file())
        return {str(path.relative_to(folder)): (path.read_bytes(), path.stat().st_mtime_ns) for path in files}

    return snapshot
