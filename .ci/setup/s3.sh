# MinIO, an S3 server that honours conditional writes.
source "$(dirname "${BASH_SOURCE[0]}")/_install.sh"

install_once s3 from_conda_forge minio-server=2025.01.20.14.49.07
export PATH="$TOOLS/s3/bin:$PATH"
