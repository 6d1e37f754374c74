# Sourced by train.sh and test.sh. Set PYTHON to choose the interpreter of a new .venv.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python=$root/.venv/bin/python

# Installs a requirements file, unless .venv holds a copy showing that this has been done.
install() {
    local installed=$root/.venv/installed-${1//\//-}
    cmp -s "$root/$1" "$installed" && return
    if [ ! -x "$root/.venv/bin/pip" ]; then
        if ! "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "error: sackit needs Python 3.11 or newer. Set PYTHON to one." >&2
            exit 2
        fi
        "${PYTHON:-python3}" -m venv "$root/.venv"
    fi
    echo "Installing $1 into .venv" >&2
    "$python" -m pip install -r "$root/$1" >&2
    cp "$root/$1" "$installed"
}
