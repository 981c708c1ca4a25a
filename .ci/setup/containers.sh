# What checks the container recipes: Compose, a Kubernetes API server, and the Dask operator's schemas.
source "$(dirname "${BASH_SOURCE[0]}")/_install.sh"

install_once containers from_conda_forge \
    docker-compose=5.5.1 etcd=3.4.16 kubernetes-client=1.34.3 kubernetes-server=1.34.3
install_once dask-operator with_uv --no-deps dask-kubernetes==2026.3.0
export PATH="$TOOLS/containers/bin:$PATH" DASK_OPERATOR_VENV="$TOOLS/dask-operator"
