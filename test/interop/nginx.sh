#!/usr/bin/env bash
# Prints the path of nginx. If the PATH has none it installs one under bin/, and fails if it cannot.
set -euo pipefail
prefix=$(cd "$(dirname "$0")/../.." && pwd -P)/bin/interop/nginx

if command -v nginx; then
  exit
fi
if [[ ! -e $prefix/complete ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "The interop suite needs nginx. Put nginx on the PATH, or micromamba to install it from conda-forge." >&2
    exit 1
  fi
  echo "Installing nginx from conda-forge" >&2
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge nginx >&2
  touch "$prefix/complete"
fi
echo "$prefix/sbin/nginx"
