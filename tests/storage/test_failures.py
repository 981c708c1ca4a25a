"""Each storage's own way to fail comes out as an error with the cause and the right exit code."""

import http.server
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import fsspec
import numpy as np
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow.fs import LocalFileSystem

from daskcluster import InputError, KMeans, UnreachableError, load_model, run_job
from daskcluster.errors import DaskClusterError
from daskcluster.storage.folder import Folder


def test_a_full_disk_leaves_the_old_model(tmp_path, blobs):
    resource = pytest.importorskip("resource")
    old, new = (KMeans(k, random_state=0).fit(blobs(200)) for k in (2, 3))
    old.save(tmp_path / "model.npz")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(DaskClusterError, match=r"Cannot write .*model\.npz: the disk is full"):
            new.save(tmp_path / "model.npz")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (load_model(tmp_path / "model.npz").cluster_centers_ == old.cluster_centers_).all()
    assert [path.name for path in tmp_path.iterdir()] == ["model.npz"]


class LikeHdfs(ArrowFSWrapper):
    """The wrapper through which fsspec reaches HDFS, around a disk."""

    def __init__(self, **options):
        super().__init__(LocalFileSystem(), **options)


def test_storage_that_cannot_keep_runs_apart_is_refused(tmp_path):
    fsspec.register_implementation("likehdfs", LikeHdfs, clobber=True)
    np.save(tmp_path / "rows.npy", np.eye(4))
    with pytest.raises(InputError, match="cannot create a file only if it is absent"):
        run_job({"input": tmp_path / "rows.npy", "output": f"likehdfs://{tmp_path}/out", "n_clusters": 2})


def test_a_missing_library_is_named_with_its_extra(monkeypatch):
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, "az", raising=False)
    monkeypatch.setitem(sys.modules, "adlfs", None)
    with pytest.raises(InputError, match=r'pip install "\.\[azure\]"'):
        Folder.at("az://container/out")


@pytest.mark.servers
@pytest.mark.floors
@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        (400, InputError, "HTTP 400.*as the server put it"),
        (401, InputError, "permission denied"),
        (403, InputError, "permission denied"),
        (429, UnreachableError, "HTTP 429"),
        (502, UnreachableError, "did not answer"),
        (503, UnreachableError, "HTTP 503"),
    ],
)
def test_the_errors_of_google_cloud_storage(status, error, cause, monkeypatch):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b'{"error": {"code": %d, "message": "as the server put it"}}' % status)

        do_POST = do_GET

    async def no_wait(_):
        pass

    # That extension asks Google's own servers about each bucket, whatever the endpoint.
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    import gcsfs.core
    import gcsfs.retry

    monkeypatch.setattr(
        gcsfs.retry, "asyncio", SimpleNamespace(**vars(gcsfs.retry.asyncio) | {"sleep": no_wait})
    )
    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        fs = gcsfs.core.GCSFileSystem(project="dummy", token="anon", endpoint_url=endpoint)
        folder = Folder(fs, "bucket/out", "gs://bucket/out")
        try:
            for request in (folder.names, lambda: folder.read("a"), lambda: folder.create("a", b"")):
                with pytest.raises(error, match=cause):
                    request()
        finally:
            server.shutdown()


SAVE_ON_A_FULL_DISK = """
import contextlib, numpy as np, daskcluster as dc
X = np.random.default_rng(0).random((300, 40))
dc.KMeans(2, algorithm="lloyd").fit(X).save("disk/model.npz")
with contextlib.suppress(OSError), open("disk/other", "wb") as other:
    other.write(bytes(2**20))
try:
    dc.KMeans(90, algorithm="lloyd").fit(X).save("disk/model.npz")
except Exception as error:
    print(error)
print(len(dc.load_model("disk/model.npz").cluster_centers_), "centers")
"""


@pytest.mark.servers
def test_a_full_disk_that_is_not_the_one_of_temporary_files(tmp_path):
    if os.geteuid() != 0:
        pytest.skip("a file system of its own needs root")
    (tmp_path / "disk").mkdir()
    on_a_small_disk = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=64k none disk && "$@"', "sh"]
    command = [*on_a_small_disk, sys.executable, "-c", SAVE_ON_A_FULL_DISK]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert "the disk is full" in printed and printed.endswith("\n2 centers\n")
