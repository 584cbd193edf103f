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
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
      - uses: mamba-org/setup-micromamba@add3a49764cedee8ee24e82dfde87f5bc2914462 # v2.0.7
        with: {micromamba-version: 2.9.0-0}
      - run: rustup default 1.95.0 && rustup component add clippy rustfmt
      # Ubuntu's chromium is a snap, which cannot read the tests' files.
      - run: sudo ln -sf "$(command -v google-chrome)" /usr/local/bin/chromium
      - run: .ci/run
        env: {KUBELETS: kind}

  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
      - uses: mamba-org/setup-micromamba@add3a49764cedee8ee24e82dfde87f5bc2914462 # v2.0.7
        with: {micromamba-version: 2.9.0-0}
      - run: rustup default 1.95.0
      - run: .ci/run advisories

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
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
      - uses: azure/setup-helm@9bc31f4ebc9c6b171d7bfbaa5d006ae7abdb4310 # v5.0.1
        with: {version: v4.2.0}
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
