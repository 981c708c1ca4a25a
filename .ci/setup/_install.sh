# Installers that the other scripts here share. Each does nothing when its work is already done.

# install_once NAME INSTALLER PACKAGE...: fill "$TOOLS"/NAME, unless it holds exactly these packages.
install_once() {
    local prefix="$TOOLS/$1" installer="$2"
    shift 2
    # The stamp is written last, so an install that was cut off starts again.
    if [ "$(cat "$prefix/.installed" 2>/dev/null)" != "$*" ]; then
        rm -rf "$prefix" && "$installer" "$prefix" "$@" && echo "$*" >"$prefix/.installed"
    fi
}

from_conda_forge() {
    micromamba create --quiet --yes --channel conda-forge --prefix "$@"
}
