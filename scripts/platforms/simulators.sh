#!/usr/bin/env bash
# Real mjlab and ManiSkill on the CPU, each in a venv of about 1 GB. Installs nothing outside DIR.
#   simulators.sh CHECKOUT DIR
set -euo pipefail
src=$(realpath "$1"); mkdir -p "$2"; cd "$2"
for package in mjlab mani_skill; do
    if [ ! -d "$package" ]; then
        python3 -m venv "$package"
        "$package/bin/pip" install -q -c "$src/scripts/versions/tested.txt" \
            -r "$src/requirements.txt" onnx "$package"
    fi
    "$package/bin/python" "$src/scripts/platforms/simulators.py" "$package"
done
