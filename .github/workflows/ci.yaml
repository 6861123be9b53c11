name: ci
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
jobs:
  make:
    name: ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [check-generated, lint, test, test-alerts, demo, interop, verify-dist]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0 # the upgrade test builds the last release
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26"
          cache-dependency-path: "**/go.sum"
      - if: matrix.target == 'interop'
        uses: actions/setup-node@v4
        with:
          node-version: 22
      - if: matrix.target == 'interop'
        uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - if: matrix.target == 'interop'
        name: Install nginx
        run: command -v nginx || { sudo apt-get update && sudo apt-get install --yes nginx; }
      # Ubuntu has no package of Traefik, so it comes from conda-forge.
      - if: matrix.target == 'interop'
        name: Install Traefik
        run: |
          "$CONDA/bin/conda" create --yes --quiet --prefix "$RUNNER_TEMP/traefik" --override-channels --channel conda-forge traefik=3.7
          echo "$RUNNER_TEMP/traefik/bin" >>"$GITHUB_PATH"
      - run: make ${{ matrix.target }} RACE=-race CHROMIUM=google-chrome
  e2e:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26"
          cache-dependency-path: "**/go.sum"
      - id: kind
        uses: helm/kind-action@v1
        with:
          registry: true
      # The runner comes with helm and skopeo.
      - run: KUBECONFIG=$HOME/.kube/config make e2e
        env:
          REGISTRY: ${{ steps.kind.outputs.LOCAL_REGISTRY }}
