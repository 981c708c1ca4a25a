# PostgreSQL. Debian keeps the server's programs off the PATH.
source "$(dirname "${BASH_SOURCE[0]}")/_install.sh"

compgen -G "/usr/lib/postgresql/*/bin/initdb" >/dev/null || from_debian postgresql
PATH="$PATH:$(printf '%s\n' /usr/lib/postgresql/*/bin | tail -n 1)"
