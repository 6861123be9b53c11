#!/usr/bin/env bash
# Usage: conda-program.sh FOLDER/NAME, such as sbin/nginx, which is where the conda-forge package NAME has its program.
# Prints the path of the program. If the PATH has none it installs one under bin/, and fails if it cannot.
# A second argument, such as nodejs=22, names the package to install whatever the PATH has.
set -euo pipefail
name=$(basename "$1")
prefix=$(cd "$(dirname "$0")/../.." && pwd -P)/bin/interop/$name

if [[ $# == 1 ]] && command -v "$name"; then
  exit
fi
if [[ ! -e $prefix/complete ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "The interop suite needs ${2:-$name}. Put it on the PATH, or micromamba to install it from conda-forge." >&2
    exit 1
  fi
  echo "Installing $name from conda-forge" >&2
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${2:-$name}" >&2
  touch "$prefix/complete"
fi
echo "$prefix/$1"
