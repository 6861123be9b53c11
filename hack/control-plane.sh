#!/usr/bin/env bash
# Prints two lines: a folder with etcd, kube-apiserver and kubectl, and the path of helm.
# It installs what is missing, under bin/, and fails if it cannot.
set -euo pipefail
cd "$(dirname "$0")/.."
bin=$(pwd -P)/bin
kubernetes=1.34

if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
  assets=$KUBEBUILDER_ASSETS
elif command -v micromamba >/dev/null; then
  prefix=$bin/control-plane-$kubernetes
  if [[ ! -e $prefix/complete ]]; then
    echo "Installing the control plane from conda-forge" >&2
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
      "kubernetes-server=$kubernetes" "kubernetes-client=$kubernetes" etcd=3.4 kubernetes-helm=4 >&2
    touch "$prefix/complete"
  fi
  assets=$prefix/bin
else
  make --silent "$bin/setup-envtest" >&2
  assets=$("$bin/setup-envtest" use "$kubernetes.x" --bin-dir "$bin" --print path)
fi

for program in etcd kube-apiserver kubectl; do
  if [[ ! -x $assets/$program ]]; then
    echo "No control plane: $assets has no $program. Set KUBEBUILDER_ASSETS to a folder with etcd, kube-apiserver and kubectl." >&2
    exit 1
  fi
done
helm=$assets/helm
if [[ ! -x $helm ]]; then
  helm=$bin/helm
  make --silent "$helm" >&2
fi
printf '%s\n' "$assets" "$helm"
