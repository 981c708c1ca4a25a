# MinIO, an S3 server that honours conditional writes.
# Its client is what makes users and policies.
source "$(dirname "${BASH_SOURCE[0]}")/_install.sh"

install_once s3 from_conda_forge minio-server=2025.01.20.14.49.07
install_once s3-client from_conda_forge minio-client=2025.08.13.08.35.41
export PATH="$TOOLS/s3/bin:$TOOLS/s3-client/bin:$PATH"
