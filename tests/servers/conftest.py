"""Real servers for the tests in this folder. The scripts in .ci/setup install the programs."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import time
import urllib.request
import uuid

import psutil
import pytest


class Programs:
    """Runs outside programs with their output in log files, and stops all that it started."""

    def __init__(self, folder):
        self.folder = folder
        self.logs = {}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in reversed(self.logs):
            self.stop(process)

    @staticmethod
    def find(name):
        return shutil.which(name) or pytest.fail(f"{name} is not on PATH; source the scripts in .ci/setup")

    @staticmethod
    def free_ports(count):
        with contextlib.ExitStack() as stack:
            listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
            return [listener.getsockname()[1] for listener in listeners]

    def start(self, program, *arguments, env=None, cwd=None):
        """Start a program in the background; `env` adds to the environment."""
        log = self.folder / f"{len(self.logs)}-{os.path.basename(program)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [self.find(program), *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=os.environ | {name: str(value) for name, value in (env or {}).items()},
                cwd=cwd or self.folder,
                start_new_session=True,
            )
        self.logs[process] = log
        return process

    def finish(self, process, exit_code=0, timeout=300):
        """Wait for a program to end with this exit code, and return its output."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(timeout)
        assert process.returncode == exit_code, f"{process.args} gave {process.returncode}\n{self.tails()}"
        return self.output(process)

    def run(self, *command, exit_code=0, **options):
        return self.finish(self.start(*command, **options), exit_code)

    def output(self, process):
        return self.logs[process].read_text(errors="replace")

    def tails(self):
        return "\n".join(f"--- {log}\n{self.output(process)[-4000:]}" for process, log in self.logs.items())

    def wait_until(self, condition, process, timeout=120):
        """Wait for a condition that a running program should bring about."""
        deadline = time.monotonic() + timeout
        while True:
            with contextlib.suppress(OSError):
                if condition():
                    return
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"gave up waiting for {process.args}\n{self.tails()}")
            time.sleep(0.1)

    @staticmethod
    def stop(process):
        if process.poll() is not None:
            return
        # Children may have left the process group, as SLURM's job steps do.
        for child in psutil.Process(process.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def programs(tmp_path_factory):
    with Programs(tmp_path_factory.mktemp("programs")) as programs:
        yield programs


@pytest.fixture(scope="module")
def module_programs(tmp_path_factory):
    with Programs(tmp_path_factory.mktemp("programs")) as programs:
        yield programs


S3_KEY, S3_SECRET = "dummy-key-id", "dummy-secret-key"


def start_s3(programs, address, prefix=()):
    """Start MinIO at host:port, and return the process with the environment that its clients need."""
    server = programs.start(
        *prefix,
        programs.find("minio"),
        *("server", programs.folder / "objects", "--address", address),
        *("--certs-dir", programs.folder / "certs"),
        env={
            "MINIO_ROOT_USER": S3_KEY,
            "MINIO_ROOT_PASSWORD": S3_SECRET,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        },
    )
    return server, {
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_ACCESS_KEY_ID": S3_KEY,
        "AWS_SECRET_ACCESS_KEY": S3_SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


@pytest.fixture(scope="session")
def s3_environment(tmp_path_factory):
    """An S3 server on loopback. Its endpoint and keys are set in the environment, and yielded as a dict."""
    with Programs(tmp_path_factory.mktemp("s3")) as programs, pytest.MonkeyPatch.context() as patch:
        (port,) = programs.free_ports(1)
        server, environment = start_s3(programs, f"127.0.0.1:{port}")
        health = f"{environment['AWS_ENDPOINT_URL']}/minio/health/cluster"
        programs.wait_until(lambda: urllib.request.urlopen(health, timeout=5).status == 200, server)
        for name, value in environment.items():
            patch.setenv(name, value)
        yield environment


@pytest.fixture
def s3_bucket(s3_environment):
    """The s3:// URL of a new, empty bucket."""
    import s3fs

    # fsspec keeps its clients, with the endpoint and the listings that they saw first.
    s3fs.S3FileSystem.clear_instance_cache()
    name = f"test-{uuid.uuid4().hex[:12]}"
    s3fs.S3FileSystem(endpoint_url=s3_environment["AWS_ENDPOINT_URL"]).mkdir(name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def scheduler_address(scheduler_address, s3_environment):
    """The shared cluster, which may have started before the S3 server did, pointed at that server."""
    from distributed import Client

    with Client(scheduler_address, set_as_default=False) as client:
        client.run(lambda: os.environ.update(s3_environment))
    return scheduler_address
