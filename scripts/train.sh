#!/usr/bin/env bash
# Trains, passing any flags to run.py. Sets up .venv on first use.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/venv.sh"
install requirements.txt
exec "$python" "$root/run.py" "$@"
