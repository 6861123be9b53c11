#!/usr/bin/env bash
# Prints the path of promtool. Where there is none, it unpacks Debian's or Ubuntu's into bin/, which
# needs no root and starts no service. conda-forge's prometheus package has no promtool.
set -euo pipefail
cd "$(dirname "$0")/.."
promtool=$(pwd -P)/bin/promtool

if command -v promtool; then
  exit
fi
if [[ ! -x $promtool ]]; then
  if ! command -v apt-get >/dev/null; then
    echo "Put promtool, which comes with Prometheus, on the PATH." >&2
    exit 1
  fi
  echo "Unpacking promtool from the distribution's package" >&2
  mkdir -p bin
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
  mkdir -p lists/partial cache
  options=(-qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch/cache" -o "APT::Sandbox::User=$(id -un)")
  apt-get "${options[@]}" update >&2
  # Newer distributions give it a package of its own.
  apt-get "${options[@]}" download promtool >/dev/null 2>&1 || apt-get "${options[@]}" download prometheus >&2
  dpkg-deb --extract ./*.deb unpacked
  mv unpacked/usr/bin/promtool "$promtool"
fi
echo "$promtool"
