# Sourced by train.sh and test.sh. Set PYTHON to choose the interpreter of a new .venv, and
# VERSIONS to a file of scripts/versions/ for other releases, which get a .venv of their own.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv${VERSIONS:+-$VERSIONS}
bin=bin system=python3
case $OSTYPE in msys* | cygwin*) bin=Scripts system=python ;; esac # Git Bash on Windows
python=$venv/$bin/python
constraints=$root/scripts/versions/${VERSIONS:-tested}.txt

# Installs a requirements file, unless .venv holds a copy showing that this has been done.
# Further arguments go to pip.
install() {
    local installed=$venv/installed-${1//\//-}
    if [ ! -f "$constraints" ]; then
        echo "error: VERSIONS must be oldest, tested or newest." >&2
        exit 2
    fi
    cat "$root/$1" "$constraints" | cmp -s - "$installed" && return
    if [ ! -x "$venv/$bin/pip" ]; then
        if ! "${PYTHON:-$system}" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "error: sackit needs Python 3.11 or newer. Set PYTHON to one." >&2
            exit 2
        fi
        "${PYTHON:-$system}" -m venv "$venv"
    fi
    echo "Installing $1 into $venv" >&2
    "$python" -m pip install -r "$root/$1" -c "$constraints" "${@:2}" >&2
    cat "$root/$1" "$constraints" >"$installed"
}
