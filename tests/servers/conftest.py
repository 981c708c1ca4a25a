"""Real servers for the tests in this folder. The scripts in .ci/setup install the programs."""

import base64
import contextlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
SETUP = "source the scripts in .ci/setup"


def search_path():
    """PATH, led by the daskcluster and dask commands of the Python under test."""
    return os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])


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
        return shutil.which(name, path=search_path()) or pytest.fail(f"{name} is missing; {SETUP}")

    @staticmethod
    def environment(variable):
        """The virtual environment that a setup script names in this variable."""
        return Path(os.environ.get(variable) or pytest.fail(f"{variable} is not set; {SETUP}"))

    @staticmethod
    def free_ports(count):
        with contextlib.ExitStack() as stack:
            listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
            return [listener.getsockname()[1] for listener in listeners]

    def start(self, program, *arguments, env=None, cwd=None, user=None):
        """Start a program in the background; `env` adds to the environment."""
        log = self.folder / f"{len(self.logs)}-{os.path.basename(program)}.log"
        env = os.environ | {"PATH": search_path()} | (env or {})
        with log.open("w") as output:
            process = subprocess.Popen(
                [self.find(program), *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env={name: str(value) for name, value in env.items()},
                cwd=cwd or self.folder,
                start_new_session=True,
                user=user,
            )
        self.logs[process] = log
        return process

    def finish(self, process, exit_code=0, timeout=300):
        """Wait for a program to end with this exit code, and return its output."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(timeout)
        assert process.returncode == exit_code, (
            f"{process.args} gave {process.returncode}\n{self.tails(process)}"
        )
        return self.output(process)

    def run(self, *command, exit_code=0, **options):
        return self.finish(self.start(*command, **options), exit_code)

    def output(self, process):
        return self.logs[process].read_text(errors="replace")

    def tails(self, process):
        """The last output of a program, after that of the servers which it may have depended on."""
        servers = [other for other in self.logs if other is not process and other.poll() is None]
        return "\n".join(
            f"--- {self.logs[each]}\n{self.output(each)[-6000:]}" for each in [*servers, process]
        )

    def wait_until(self, condition, process, timeout=120):
        """Wait for a condition that a running program should bring about."""
        deadline = time.monotonic() + timeout
        while True:
            ended = process.poll() is not None
            with contextlib.suppress(OSError):
                if condition():
                    return
            if ended or time.monotonic() > deadline:
                pytest.fail(f"gave up waiting for {process.args}\n{self.tails(process)}")
            time.sleep(0.1)

    @staticmethod
    def stop(process):
        if process.poll() is not None:
            return
        # A child may have started a process group of its own.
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


class Network:
    """Hosts as network namespaces on one bridge. No link leads to the machine's own network."""

    def __init__(self, programs):
        self.programs = programs
        self.name = f"daskcluster-{uuid.uuid4().hex[:8]}"
        self.addresses = {}
        self.namespaces = []

    def ip(self, host, command):
        self.programs.run("ip", "-netns", f"{self.name}-{host}", *command.split())

    def add_namespace(self, host):
        self.programs.run("ip", "netns", "add", f"{self.name}-{host}")
        self.namespaces.append(f"{self.name}-{host}")

    def add(self, host):
        """Make a host whose link is eth0, and return its address."""
        if not self.addresses:
            self.add_namespace("switch")
            self.ip("switch", "link add name switch up type bridge")
        self.addresses[host] = f"10.77.0.{len(self.addresses) + 1}"
        self.add_namespace(host)
        self.ip("switch", f"link add name to-{host} type veth peer name eth0 netns {self.name}-{host}")
        self.ip("switch", f"link set dev to-{host} master switch up")
        self.ip(host, f"address add {self.addresses[host]}/24 dev eth0")
        self.ip(host, "link set eth0 up")
        self.ip(host, "link set lo up")
        return self.addresses[host]

    def on(self, host):
        """The words that make a command run on this host."""
        return ("ip", "netns", "exec", f"{self.name}-{host}")

    def cut(self, host):
        """Take the host off the bridge. Its packets vanish, and neither end is told."""
        self.ip("switch", f"link set dev to-{host} nomaster")

    def close(self):
        for namespace in self.namespaces:
            # A daemon such as SLURM's job step has left its parent, but not its namespace.
            for pid in self.programs.run("ip", "netns", "pids", namespace).split():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
            self.programs.run("ip", "netns", "delete", namespace)


@pytest.fixture
def network(programs):
    if os.geteuid() != 0:
        pytest.skip("network namespaces need root")
    with contextlib.closing(Network(programs)) as network:
        yield network


@pytest.fixture
def workflows(tmp_path):
    """A copy of workflows/, at a path that needs quoting."""
    ignore = shutil.ignore_patterns("data", "results")
    return shutil.copytree(ROOT / "workflows", tmp_path / "my workflows", ignore=ignore)


@pytest.fixture
def add_day(workflows, programs):
    """Writes one date's input for the example jobs: a new sample of the same population."""
    seeds = itertools.count(1)

    def add_day(day):
        file = workflows / "jobs/data" / day / "people.csv"
        programs.run("daskcluster", "example", file, "--seed", next(seeds))
        return file

    return add_day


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


@pytest.fixture(name="start_s3")
def start_s3_fixture():
    return start_s3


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
def azure_connection(tmp_path_factory):
    """The connection string of an Azurite on loopback, which is also set in the environment."""
    key = base64.b64encode(b"dummy-azure-key").decode()
    with Programs(tmp_path_factory.mktemp("azure")) as programs, pytest.MonkeyPatch.context() as patch:
        (port,) = programs.free_ports(1)
        server = programs.start(
            *("azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", port, "--disableTelemetry"),
            *("--inMemoryPersistence", "--skipApiVersionCheck", "--silent"),
            env={"AZURITE_ACCOUNTS": f"tester:{key}"},
        )
        programs.wait_until(lambda: "successfully listens" in programs.output(server), server)
        connection = f"AccountName=tester;AccountKey={key};BlobEndpoint=http://127.0.0.1:{port}/tester"
        patch.setenv("AZURE_STORAGE_CONNECTION_STRING", connection)
        yield connection


@pytest.fixture
def azure_container(azure_connection):
    """The az:// URL of a new, empty container."""
    from azure.storage.blob import BlobServiceClient

    name = f"test-{uuid.uuid4().hex[:12]}"
    BlobServiceClient.from_connection_string(azure_connection).create_container(name)
    return f"az://{name}"


@pytest.fixture(scope="session")
def postgres_server(tmp_path_factory):
    """The URL, with user and password but no database, of a PostgreSQL server on loopback."""
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as home, Programs(tmp_path_factory.mktemp("postgres")) as programs:
        Path(home, "password").write_text("dummy-password")
        if user:
            shutil.chown(home, user)
        setup = "initdb -D data -U tester --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        programs.run(*setup.split(), cwd=home, user=user)
        (port,) = programs.free_ports(1)
        start = f"postgres -D data -F -h 127.0.0.1 -p {port} -k {home}"
        server = programs.start(*start.split(), cwd=home, user=user)
        programs.wait_until(lambda: "ready to accept connections" in programs.output(server), server)
        yield f"postgresql://tester:dummy-password@127.0.0.1:{port}"


@pytest.fixture
def postgres_url(postgres_server):
    """The URL of a new, empty database, for `psycopg.connect` or as an input."""
    import psycopg

    name = f"test_{uuid.uuid4().hex[:12]}"
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_server}/{name}"


@pytest.fixture(scope="session")
def scheduler_address(scheduler_address, s3_environment):
    """The shared cluster, which may have started before the S3 server did, pointed at that server."""
    from distributed import Client

    with Client(scheduler_address, set_as_default=False) as client:
        client.run(lambda: os.environ.update(s3_environment))
    return scheduler_address
