#!/usr/bin/env bash
# Builds the benchmark into a folder that can be carried to another machine and run there offline.
#
#   benches/carry.sh FOLDER     here; installs mkl-intel and openblas first if they are absent
#   FOLDER/run [ARGUMENT]...    there, with the arguments of `cargo bench --`, or else `cores`
#
# That machine needs Linux on x86-64, a glibc as new as this one's, tar and gzip.
# The libraries stay under their makers' licences: do not redistribute the folder.
set -euo pipefail

if [ $# -ne 1 ] || [[ $1 == -* ]]; then
    echo "usage: benches/carry.sh FOLDER" >&2
    exit 2
fi
mkdir -p "$1"
folder=$(cd "$1" && pwd)
benches=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
installed=$(realpath -m "${BATCHGEMM_PEERS:-$benches/installed}")
target=${CARGO_TARGET_DIR:-$benches/race/target}

mkl=$installed/mkl-intel/lib
openblas=$installed/openblas/lib/libopenblas.so.0
# An older copy of MKL lacks the function that sets its threads.
grep -qs MKL_Set_Num_Threads_Local <(nm -D "$mkl/libmkl_intel_thread.so" 2>/dev/null) ||
    "$benches/install-peers.sh" mkl-intel
[ -e "$openblas" ] || "$benches/install-peers.sh" openblas

cargo build --release --features math,mixed --manifest-path "$benches/race/Cargo.toml" \
    --target-dir "$target"
strip -o "$folder/race" "$target/release/race"

peers=$(mktemp -d)
trap 'rm -rf "$peers"' EXIT
mkdir -p "$peers"/{mkl-intel,openblas}/lib
cp "$mkl"/{libmkl_intel_thread,libiomp5}.so "$peers/mkl-intel/lib"
# The threaded MKL serves for one thread too, which saves a copy.
ln -s libmkl_intel_thread.so "$peers/mkl-intel/lib/libmkl_sequential.so"
cp "$openblas" "$peers/openblas/lib"
for needed in $(ldd "$openblas" | awk '$2 == "=>" { print $1 }'); do
    beside=$(dirname "$openblas")/$needed
    [ ! -e "$beside" ] || cp "$beside" "$peers/openblas/lib"
done
tar --create --gzip --file "$folder/peers.tar.gz" --directory "$peers" mkl-intel openblas

cat >"$folder/run" <<'EOF'
#!/bin/sh
# Runs batchgemm's benchmark, with its peers unpacked into a temporary folder. Try --help.
set -eu
here=$(dirname "$0")
peers=$(mktemp -d)
trap 'rm -rf "$peers"' EXIT
trap 'exit 130' HUP INT TERM
tar -xzof "$here/peers.tar.gz" -C "$peers"
# Options alone do not name a suite.
case ${1:--} in -*) set -- cores "$@" ;; esac
BATCHGEMM_PEERS=$peers LD_LIBRARY_PATH=$peers/mkl-intel/lib "$here/race" "$@"
EOF
chmod +x "$folder/run"
du -sh "$folder"
