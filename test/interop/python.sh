#!/usr/bin/env bash
# Makes bin/interop/python an environment with the Python SDK and mypy: from conda-forge if there is micromamba, and otherwise from PyPI.
set -euo pipefail
sdk=1.28.1
prefix=$(cd "$(dirname "$0")/../.." && pwd -P)/bin/interop/python

if [[ -e $prefix/complete-$sdk ]]; then
  exit
fi
echo "Installing the Python SDK $sdk" >&2
rm -rf "$prefix"
if command -v micromamba >/dev/null; then
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge python=3.12 "mcp=$sdk" mypy
else
  python3 -m venv "$prefix"
  "$prefix/bin/pip" install --quiet "mcp==$sdk" mypy
fi
touch "$prefix/complete-$sdk"
