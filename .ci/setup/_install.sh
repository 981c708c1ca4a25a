# Installers that the other scripts here share. Each does nothing when its work is already done.

# install_once NAME INSTALLER ARGUMENT...: fill "$TOOLS"/NAME, unless these arguments filled it before.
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

with_pip() {
    local prefix="$1"
    shift
    python3 -m venv "$prefix" && "$prefix/bin/pip" install --quiet "$@"
}

# For large environments, which pip takes minutes to resolve. The date keeps a new release of an
# indirect dependency from breaking the tests; move it together with the versions that are asked for.
with_uv() {
    local prefix="$1"
    shift
    install_once uv with_pip uv==0.14.0 &&
        python3 -m venv --without-pip "$prefix" &&
        "$TOOLS/uv/bin/uv" pip install --quiet --no-config --compile-bytecode --python "$prefix" \
            --exclude-newer 2027-01-01T00:00:00Z "$@"
}

with_npm() {
    npm install --silent --no-audit --no-fund --ignore-scripts --before 2027-01-01 --prefix "$@"
}

from_debian() {
    if [ "$(dpkg-query --show --showformat='${db:Status-Status}\n' "$@" 2>&1 | sort -u)" != installed ]; then
        apt-get -qq -o DPkg::Lock::Timeout=600 update &&
            DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 \
                install --no-install-recommends "$@"
    fi
}
