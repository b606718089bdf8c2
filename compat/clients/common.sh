# shellcheck shell=bash
# What the clients' scripts share. A client is built outside the workspace, as a user's program is.

compat=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$compat/target}")
export CARGO_TARGET_DIR

# copy_client CLIENT FOLDER: a fresh copy of a client, with its lock file.
copy_client() {
  rm -rf "$2"
  mkdir -p "$2"
  cp -R "$compat/clients/$1"/{Cargo.toml,Cargo.lock,src} "$2"
}

# patch_client FOLDER SOURCE CRATE...: does what docs/drop-in.md tells a user to do, and checks
# that the patch took. A crate of which the client holds several versions is given as NAME@VERSION.
patch_client() (
  cd "$1" || exit
  printf '\n[patch.crates-io]\n' >>Cargo.toml
  for crate in "${@:3}"; do
    echo "${crate%@*} = { $2 }" >>Cargo.toml
  done
  take_patch "${@:3}"
)

# take_patch CRATE...: updates the lock file in the current folder, and fails if an original stays.
take_patch() {
  local crate
  cargo update --quiet "$@"
  for crate; do
    if ! cargo pkgid "$crate" | grep -E '^(git|path)\+'; then
      echo "the patch of $crate did not take" >&2
      return 1
    fi
  done
}
