#!/usr/bin/env bash
# Runs the tests, passing any arguments to pytest. Sets up .venv on first use.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/venv.sh"
install requirements.txt
install tests/requirements.txt
install tests/requirements-no-deps.txt --no-deps
cd "$root"
exec "$python" -m pytest -n 2 --dist worksteal "$@"
