import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from daskcluster.errors import InputError
from daskcluster.tables.sources import files
from daskcluster.tables.sources.source import find_source


def found(*inputs, **options):
    return [os.path.relpath(name) for name in find_source(inputs, **options).names]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def web(tmp_path):
    """Serves the test's folder with Last-Modified, but with no ETag and no byte ranges."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("tells_the_date", [True, False])
def test_a_web_file_that_changes_at_the_same_size_is_another_input(tells_the_date, web, save, monkeypatch):
    if not tells_the_date:
        monkeypatch.setattr(SimpleHTTPRequestHandler, "date_time_string", lambda *_: "")
    os.utime(save("x\n1\n"), (1e9, 1e9))
    before = find_source([f"{web}/table.csv"]).fingerprint()
    assert find_source([f"{web}/table.csv"]).fingerprint() == before
    save("x\n2\n")
    assert find_source([f"{web}/table.csv"]).fingerprint() != before


def test_a_server_without_ranges(web, save, read, monkeypatch):
    save({"x": list(range(50_000))}, "t.parquet")
    assert read(f"{web}/t.parquet")["x"] == list(range(50_000))
    monkeypatch.setattr(files, "WHOLE_DOWNLOAD_BYTES", 100)
    with pytest.raises(InputError, match="does not support byte ranges"):
        read(f"{web}/t.parquet")


@pytest.mark.parametrize("pattern", ["in", "in/*/*.csv", "in/**/*.csv", "in/*"])
def test_linked_folders_are_read_once(pattern, save, tmp_path):
    save("x\n1\n", "in/b/1.csv")
    save("x\n2\n", "elsewhere/2.csv")
    for link, target in {
        "in/c": "elsewhere",
        "in/a": "in/b",
        "in/b/up": "in",
        "elsewhere/back": "in",
    }.items():
        os.symlink(tmp_path / target, link)
    assert found(pattern) == ["in/b/1.csv", "in/c/2.csv"]


def test_files_without_an_extension_count_beside_the_others(save):
    save({"x": [1]}, "in/a.parquet")
    save({"x": [2]}, "in/b.parquet").rename("in/000000_0")
    for other in ("README", "notes.txt", "_old.parquet", "_SUCCESS", ".a.parquet.crc"):
        save("words", f"in/{other}")
    assert found("in") == ["in/000000_0", "in/a.parquet"]
    assert "Passed over 3 files" in find_source(["in"]).open().notes[0]


def test_only_the_own_files_of_a_result_are_skipped(save):
    for name in (
        "may/rows.csv",
        "may/labels.csv",
        "may/.daskcluster/state",
        "june/labels.csv",
        "out/rows.csv",
    ):
        save("x\n1\n", f"in/{name}")
    save("x\n1\n", "in/out/clusters.csv")
    assert found("in", ignore="in/out") == ["in/june/labels.csv", "in/may/rows.csv", "in/out/rows.csv"]
    assert found("in/may") == ["in/may/rows.csv"]
    assert found("in/may/labels.csv") == found("in/may/lab*.csv") == ["in/may/labels.csv"]


@pytest.mark.parametrize(
    ("log", "kind"),
    [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg"), (".hoodie/1.commit", "Hudi")],
)
@pytest.mark.parametrize("pattern", ["in", "in/table/*/*.parquet"])
def test_the_files_of_a_table_with_a_log_are_not_read_as_plain_files(log, kind, pattern, save):
    save({"x": [1]}, "in/table/data/a.parquet")
    save("{}", f"in/table/{log}")
    with pytest.raises(InputError, match=f"table holds a table in the {kind} format"):
        found(pattern)


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("t.h5", b"\x89HDF\r\n", "HDF5"),
        ("t.arff", b"% boxes\n@relation b", "arff"),
        ("t", b"Obj\x01", "Avro"),
    ],
)
def test_an_unknown_format_is_named(name, content, kind, save):
    with pytest.raises(InputError, match=f"{kind}.* not read.*\\.parquet"):
        found(save(content, name))
