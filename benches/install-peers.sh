#!/usr/bin/env bash
# Installs the benchmark's C peers (Linux, x86-64) where the benchmark looks for them:
# the folder that BATCHGEMM_PEERS names, or else benches/installed, which git ignores.
#
#   benches/install-peers.sh [mkl] [openblas] [libxsmm]     (all three by default)
#
# mkl needs pip, openblas needs micromamba, libxsmm needs apt and a C compiler.
set -euo pipefail

readonly MKL_VERSION=2025.3.1
readonly OPENBLAS_VERSION=0.3.34

root=${BATCHGEMM_PEERS:-$(dirname "${BASH_SOURCE[0]}")/installed}
mkdir -p "$root"
root=$(cd "$root" && pwd)

# Intel's own wheels. The OpenMP runtime serves MKL's threaded layer.
install_mkl() {
    python3 -m pip install --quiet --no-deps --ignore-installed --no-warn-script-location \
        --prefix "$root/mkl" "mkl==$MKL_VERSION" "intel-openmp==${MKL_VERSION%.*}.*"
}

install_openblas() {
    micromamba create --yes --quiet --prefix "$root/openblas" --override-channels \
        --channel conda-forge "libopenblas=$OPENBLAS_VERSION=pthreads*"
}

# Debian ships static archives only, so link them into a shared object. The package is unpacked
# and not installed, which needs no root where apt already has its package lists.
install_libxsmm() (
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    chmod a+rwx "$scratch" # apt downloads as a user of its own
    cd "$scratch"
    apt-get download -qq libxsmm-dev || { apt-get update -qq && apt-get download -qq libxsmm-dev; }
    dpkg-deb --extract libxsmm-dev_*.deb .
    mkdir -p "$root/libxsmm/lib"
    "${CC:-cc}" -shared -o "$root/libxsmm/lib/libxsmm.so" -Wl,-Bsymbolic \
        -Wl,-u,libxsmm_smmdispatch,-u,libxsmm_dmmdispatch,-u,libxsmm_otrans \
        -Lusr/lib -l:libxsmm.a -l:libxsmmnoblas.a -lm -ldl -lpthread
)

[ $# -gt 0 ] || set -- mkl openblas libxsmm
for peer in "$@"; do
    case $peer in
    mkl | openblas | libxsmm)
        rm -rf "${root:?}/$peer"
        "install_$peer"
        echo "$peer: $root/$peer"
        ;;
    *)
        echo "unknown peer '$peer': choose from mkl, openblas and libxsmm" >&2
        exit 2
        ;;
    esac
done
