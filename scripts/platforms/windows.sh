#!/usr/bin/env bash
# Windows under Debian's Wine 8, from nothing to a run. Needs root (apt), micromamba, pip, binutils.
#   windows.sh CHECKOUT DIR      then:  DIR/python -m pytest tests/agents/tuned 2>&1 | cat
# Pipe the output: under Wine, Python could not start with it redirected to a file. Use `timeout`: a crash hangs.
set -euo pipefail
src=$(realpath "$1"); mkdir -p "$2"; cd "$2"; D=$PWD
command -v wine >/dev/null || apt-get install -y --no-install-recommends wine wine64   # after apt-get update
micromamba create -qy -r "$D/mamba" -p "$D/py" --platform win-64 -c conda-forge python=3.11   # from 3.12, remove py/DLLs/_wmi.pyd
get() { python3 -m pip install --no-compile --target site --python-version 3.11 --only-binary :all: --platform win_amd64 "$@" >>pip.log 2>&1; }
get $(grep -v '^#\|^torch\|bullet' "$src/requirements.txt") pytest hypothesis sympy networkx jinja2 fsspec colorama
get --no-deps torch==2.13.0
echo "Z:$D/site" >py/Lib/site-packages/site.pth
cat >python <<END
#!/bin/sh
# Wine 8's own C and C++ runtimes lack crealf and garble torch's exceptions; it has no NUMA call for OpenMP.
export WINEPREFIX=$D/prefix WINEDEBUG=-all WINEPATH='Z:$D/py;Z:$D/py/Library/bin' KMP_AFFINITY=disabled
export WINEDLLOVERRIDES='mscoree,mshtml=;ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b;winedbg.exe=d'
export PYTHONPYCACHEPREFIX=Z:$D/pyc; unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE PYTHONDONTWRITEBYTECODE
exec wine $D/py/python.exe "\$@"
END
chmod +x python
WINEPREFIX=$D/prefix WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml= wine winecfg -v win10 >/dev/null 2>&1
# ruff.exe, for eject, wants a DLL that Wine 8 lacks.
printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >b.def
echo | as -o e.o; objcopy -O pe-x86-64 e.o e.obj
ld -m i386pep --shared -e 0 -o prefix/drive_c/windows/system32/bcryptprimitives.dll e.obj b.def
echo "set up in $SECONDS s"
./python "Z:$src/run.py" -env Pendulum-v1 -frames 300 --learning_starts 100 --eval_every 150 -layer_size 32 -bs 32 </dev/null 2>&1 | cat
echo "done in $SECONDS s; the last return should be -1234.19"
