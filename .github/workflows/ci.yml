name: ci
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95.0 && rustup component add clippy rustfmt
      # Ubuntu's chromium is a snap, which cannot read the tests' files.
      - run: sudo ln -sf "$(command -v google-chrome)" /usr/local/bin/chromium
      - run: .ci/run

  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95.0
      - run: micromamba create --yes --channel conda-forge --prefix "$RUNNER_TEMP/deny" cargo-deny
      - run: PATH="$PATH:$RUNNER_TEMP/deny/bin" cargo deny --locked check --config .ci/deny.toml advisories

  # Without micromamba, the tests take the control plane from Kubernetes' own downloads.
  kubernetes:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        release: ["1.30", "1.31", "1.32", "1.33", "1.34", "1.35", "1.36", "1.37", "1.38"]
    env:
      RELEASE: ${{ matrix.release }}
    steps:
      - uses: actions/checkout@v6
      - run: rustup default 1.95.0
      - name: Find the newest patch release
        run: |
          version=$(curl --fail --silent --show-error --location "https://dl.k8s.io/release/stable-$RELEASE.txt")
          echo "KUBE_VERSION=$version" >> "$GITHUB_ENV"
      - run: cargo test --locked --test e2e
      # The generated clusters use fields and APIs that came with 1.34.
      - if: ${{ !cancelled() && !contains(fromJSON('["1.30", "1.31", "1.32", "1.33"]'), matrix.release) }}
        run: cargo test --locked --test differential -- --nocapture
        env:
          DIFFERENTIAL_SEEDS: 1-12
