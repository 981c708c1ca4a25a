"""The container recipes, checked by the programs that read them. No container is started."""

import json
import secrets
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

pytestmark = pytest.mark.servers

DEPLOY = Path(__file__).parents[2] / "deploy"
OVERLAYS = ["cronjob", "daskjob"]


@pytest.fixture(scope="module")
def kubectl(module_programs):
    """kubectl, strict about fields and warnings, for an API server that knows the Dask operator's kinds."""
    programs, folder = module_programs, module_programs.folder
    store, peer, api = (f"127.0.0.1:{port}" for port in programs.free_ports(3))
    programs.start(
        "etcd",
        f"--listen-client-urls=http://{store}",
        f"--advertise-client-urls=http://{store}",
        f"--listen-peer-urls=http://{peer}",
        f"--initial-advertise-peer-urls=http://{peer}",
        f"--initial-cluster=default=http://{peer}",
    )
    token = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    (folder / "accounts.key").write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    server = programs.start(
        "kube-apiserver",
        f"--etcd-servers=http://{store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={api.split(':')[1]}",
        "--endpoint-reconciler-type=none",  # the others refuse a loopback address
        "--cert-dir=certs",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        f"--service-account-issuer=https://{api}",
        "--service-account-key-file=accounts.key",
        "--service-account-signing-key-file=accounts.key",
        "--disable-admission-plugins=ServiceAccount",  # no controller runs that would make the accounts
    )
    command = [
        "kubectl",
        "--kubeconfig=/dev/null",
        "--cache-dir=cache",
        f"--server=https://{api}",
        "--certificate-authority=certs/apiserver.crt",
        f"--token={token}",
        "--warnings-as-errors",
    ]
    programs.wait_until(lambda: programs.start(*command, "get", "--raw=/readyz").wait() == 0, server)

    def kubectl(*arguments, **options):
        return programs.run(*command, *arguments, **options)

    (schema,) = programs.environment("DASK_OPERATOR_VENV").glob("lib/**/crds/daskjob.yaml")
    kubectl("create", "--filename", schema, "--warnings-as-errors=false")
    programs.wait_until(lambda: programs.start(*command, "get", "daskjobs").wait() == 0, server)
    return kubectl


def render(kubectl, overlay):
    return list(yaml.safe_load_all(kubectl("kustomize", DEPLOY / "kubernetes" / overlay)))


def mappings_with(key, document):
    """Every mapping with this key, at any depth."""
    if isinstance(document, dict):
        if key in document:
            yield document
        document = list(document.values())
    if isinstance(document, list):
        for item in document:
            yield from mappings_with(key, item)


def assert_parses(programs, command):
    """Click refuses an unknown subcommand or option before it shows the help."""
    assert f"Usage: {command[0]} {command[1]}" in programs.run(*command, "--help")


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_the_api_server_accepts_the_manifests_and_their_pods(kubectl, overlay, tmp_path):
    kubectl("apply", "--validate=strict", "--kustomize", DEPLOY / "kubernetes" / overlay)

    # Only a pod meets the namespace's security standard, and a DaskJob's schema checks little of one.
    pods = list(mappings_with("containers", render(kubectl, overlay)))
    assert len(pods) == 3
    file = tmp_path / "pod.json"

    def create(pod, **options):
        file.write_text(
            json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": pod})
        )
        return kubectl("create", "--dry-run=server", "--namespace=daskcluster", "--filename", file, **options)

    for pod in pods:
        assert "created" in create(pod)
        assert "violates PodSecurity" in create(pod | {"securityContext": {}}, exit_code=1)


def test_the_api_server_refuses_a_misspelt_daskjob(kubectl, tmp_path):
    file = tmp_path / "daskjob.yaml"
    file.write_text((DEPLOY / "kubernetes/daskjob/daskjob.yaml").read_text().replace("replicas", "replica"))
    output = kubectl("create", "--dry-run=server", "--filename", file, exit_code=1)
    assert 'unknown field "spec.cluster.spec.worker.replica"' in output


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_nothing_is_reachable_from_outside_the_namespace(kubectl, overlay):
    documents = render(kubectl, overlay)
    assert {d["metadata"]["namespace"] for d in documents if d["kind"] != "Namespace"} == {"daskcluster"}
    assert [service["type"] for service in mappings_with("ports", documents) if "selector" in service] == [
        "ClusterIP"
    ]
    (policy,) = (d["spec"] for d in documents if d["kind"] == "NetworkPolicy")
    assert policy["podSelector"] == {}
    assert policy["ingress"] == [{"from": [{"podSelector": {}}]}]


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_the_pods_run_known_commands_from_one_image(kubectl, overlay, programs):
    documents = render(kubectl, overlay)
    assert len({container["image"] for container in mappings_with("image", documents)}) == 1
    for pod in mappings_with("containers", documents):
        assert_parses(programs, pod["containers"][0]["args"])


def test_compose_accepts_the_file_and_publishes_only_the_dashboard_on_loopback(programs):
    output = programs.run(
        *("docker-compose", "--file", DEPLOY / "compose.yaml", "--profile=job", "config", "--format=json"),
        env={"RUN_AS": "1000:1000"},
    )
    services = json.loads(output)["services"]
    assert set(services) == {"scheduler", "worker", "job"}
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [(port["host_ip"], port["target"]) for port in ports] == [("127.0.0.1", 8787)]
    build = services["scheduler"]["build"]
    assert Path(build["context"], build["dockerfile"]).is_file()
    for service in services.values():
        assert Path(service["volumes"][0]["source"], "nightly.yaml").is_file()
        assert_parses(programs, service["command"])
