# R's kmeans is the independent answer for Hartigan-Wong. Last on the PATH, as it brings compilers along.
source "$(dirname "${BASH_SOURCE[0]}")/_install.sh"

install_once r from_conda_forge r-base
export PATH="$PATH:$TOOLS/r/bin"
