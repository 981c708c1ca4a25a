"""URLs that carry credentials, on a web server that may fail."""

import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from daskcluster import InputError, UnreachableError, load_model, run_job
from daskcluster.jobs.failures import explained
from daskcluster.tables.sources.source import find_source

SECRET = "FAKE" + "SECRET"  # in two pieces, as a traceback quotes source lines


class Handler(BaseHTTPRequestHandler):
    """Answers with the status that the path starts with, and a table that depends on the query."""

    def do_GET(self):
        url = urlsplit(self.path)
        start = int(parse_qs(url.query).get("start", [0])[0])
        body = ("x,y\n" + "".join(f"{start + i}.5,{i % 3}.5\n" for i in range(20))).encode()
        self.send_response(int(url.path.split("/")[1]))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def host():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    "shape", ["http://me:{secret}@{host}/{status}/a.csv", "http://{host}/{status}/a.csv?sig={secret}"]
)
@pytest.mark.parametrize(
    ("status", "kind", "words"),
    [(503, UnreachableError, "did not answer"), (403, InputError, "denied"), (404, InputError, " no ")],
)
@pytest.mark.parametrize("use", ["input", "model", "load_model"])
def test_a_failure_is_named_and_its_traceback_has_no_credentials(host, job, shape, status, kind, words, use):
    url = shape.format(secret=SECRET, host=host, status=status)
    with pytest.raises(kind, match=words) as caught:
        load_model(url) if use == "load_model" else run_job(job | {use: url, "n_clusters": None})
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_an_unexpected_failure_loses_its_credentials_too():
    with pytest.raises(RuntimeError, match="KeyError") as caught, explained():
        raise KeyError(f"s3://me:{SECRET}@bucket/a.csv")
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_signed_urls_are_all_read_and_leave_no_trace(host, tmp_path, snapshot):
    urls = [f"http://me:{SECRET}@{host}/200/a.csv?start={start}&sig={SECRET}" for start in (0, 100)]
    assert [name.rpartition("/")[2] for name in find_source(urls).names] == ["a.csv?***", "a.csv?*** (2)"]
    assert run_job({"input": urls, "output": tmp_path, "n_clusters": 2})["rows"] == 40
    assert not any(SECRET.encode() in data for data, _ in snapshot(tmp_path).values())
