# shellcheck shell=bash
# Installs the tools that the parts of .ci/run ask for, each at most once.

CACHE=${BATCHGEMM_CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/batchgemm-ci}
PYTHON_BIN=$CACHE/python/bin
PYTHON_PACKAGES=(mypy==1.20.0 numpy==2.3.5 ruff==0.16.9)

need_debian() {
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  # apt-get fails, and does not wait, while the other lane is in it.
  "${as_root[@]}" flock /var/lib/apt apt-get update -qq
  "${as_root[@]}" flock /var/lib/apt env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}"
}

need_python() {
  [[ -x $PYTHON_BIN/pip ]] || python3 -m venv "$CACHE/python"
  "$PYTHON_BIN/pip" install --quiet --disable-pip-version-check "${PYTHON_PACKAGES[@]}"
}

# Makes the oldest supported Rust the one that this shell runs, with a build folder of its own.
use_minimum_rust() {
  local prefix=$CACHE/rust-$MINIMUM packages=(rust rust-src "${CROSS_TARGETS[@]/#/rust-std-}")
  if [[ $(cat "$prefix/complete" 2>/dev/null) != "${packages[*]}" ]]; then
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge \
      "${packages[@]/%/=$MINIMUM}"
    echo "${packages[*]}" >"$prefix/complete"
  fi
  export PATH=$prefix/bin:$PATH CARGO_TARGET_DIR=target/minimum
  # Cargo would otherwise prefer rustup's subcommands, which belong to another compiler.
  [[ :$PATH: == *:${CARGO_HOME:-$HOME/.cargo}/bin:* ]] || PATH+=:${CARGO_HOME:-$HOME/.cargo}/bin
  [[ $(rustc --version) == "rustc $MINIMUM."* ]]
}
