#!/usr/bin/env bash
# Usage: conda-program.sh FOLDER/NAME, such as sbin/nginx, which is where the conda-forge package NAME has its program.
# Prints the path of the program. If the PATH has none it installs one under bin/, and fails if it cannot.
set -euo pipefail
name=$(basename "$1")
prefix=$(cd "$(dirname "$0")/../.." && pwd -P)/bin/interop/$name

if command -v "$name"; then
  exit
fi
if [[ ! -e $prefix/complete ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "The interop suite needs $name. Put $name on the PATH, or micromamba to install it from conda-forge." >&2
    exit 1
  fi
  echo "Installing $name from conda-forge" >&2
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$name" >&2
  touch "$prefix/complete"
fi
echo "$prefix/$1"
