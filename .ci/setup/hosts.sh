# Network namespaces as test hosts, a SLURM to run on one, and systemd's checker of units.
source "$(dirname "${BASH_SOURCE[0]}")/_install.sh"

from_debian iproute2 munge slurm-client slurmctld slurmd systemd
export PATH="$PATH:/usr/sbin"
