#!/usr/bin/env bash
# aarch64 Linux under qemu-user, from nothing to a run. Needs apt, micromamba, pip. Installs nothing outside DIR.
#   arm.sh CHECKOUT DIR      then:  DIR/python -m pytest tests/agents/tuned/native
set -euo pipefail
src=$(realpath "$1"); mkdir -p "$2"; cd "$2"; D=$PWD; root=$D/py/aarch64-conda-linux-gnu/sysroot
apt-get download -qq qemu-user-static && dpkg -x qemu-user-static*.deb qemu   # after apt-get update
CONDA_OVERRIDE_GLIBC=2.28 micromamba create -qy -r "$D/mamba" -p "$D/py" --platform linux-aarch64 \
    -c conda-forge python=3.11 sysroot_linux-aarch64=2.28 libstdcxx
get() { python3 -m pip install --no-compile --target site --python-version 3.11 --only-binary :all: \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64 "$@" >>pip.log 2>&1; }
get $(grep -v '^#\|^torch\|bullet' "$src/requirements.txt") pytest hypothesis sympy networkx jinja2 fsspec
get --no-deps torch==2.9.1   # a CPU build
mkdir -p "$root/proc"        # or LLVM reads the x86 host's, and finds a generic CPU
printf 'processor\t: %s\nFeatures\t: fp asimd aes pmull sha1 sha2 crc32 atomics\nCPU implementer\t: 0x41\nCPU part\t: 0xd0c\n\n' 0 1 >"$root/proc/cpuinfo"
cat >python <<END
#!/bin/sh
# -0 makes this file sys.executable, so child processes are emulated too.
export PYTHONHOME=$D/py PYTHONPATH=\${PYTHONPATH:+\$PYTHONPATH:}$D/site PYTHONPYCACHEPREFIX=$D/pyc SACKIT_CACHE=$D/cache
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE PYTHONDONTWRITEBYTECODE
exec $D/qemu/usr/bin/qemu-aarch64-static -cpu neoverse-n1 -L $root -0 $D/python $D/py/bin/python3.11 "\$@"
END
chmod +x python; echo "set up in $SECONDS s"
./python "$src/run.py" -env Pendulum-v1 -frames 300 --learning_starts 100 --eval_every 150 -layer_size 32 -bs 32 --vector sync
echo "done in $SECONDS s; the last return should be -1234.19"
