# A tag such as v0.1.0 publishes binaries, the image, the chart, a krew manifest, an SBOM and checksums under this repository's name.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
      - name: The tag is the crate's version
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: mamba-org/setup-micromamba@add3a49764cedee8ee24e82dfde87f5bc2914462 # v2.0.7
        with: {micromamba-version: 2.9.0-0}
      - run: rustup default 1.95.0 && rustup component add clippy rustfmt
      # Ubuntu's chromium is a snap, which cannot read the tests' files.
      - run: sudo ln -sf "$(command -v google-chrome)" /usr/local/bin/chromium
      - run: .ci/run
        env: {KUBELETS: kind}

  binary:
    needs: check
    strategy:
      matrix:
        include:
          # Built on Debian 12, so that they run with an older C library than the runner's.
          - {runner: ubuntu-24.04, platform: linux-amd64, container: "rust:1.95-bookworm"}
          - {runner: ubuntu-24.04-arm, platform: linux-arm64, container: "rust:1.95-bookworm"}
          - {runner: macos-15, platform: darwin-arm64}
          - {runner: macos-15-intel, platform: darwin-amd64}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
      - run: rustup default 1.95.0
      - run: cargo build --release --locked --package nodesift
      - run: target/release/nodesift --version
      - run: tar -czf "nodesift-$PLATFORM.tar.gz" LICENSE -C target/release nodesift
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: ${{ matrix.platform }}
          path: nodesift-*.tar.gz

  image:
    needs: check
    permissions: {contents: read, packages: write}
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
      - run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH"
          docker build --tag "$image" .
          docker run --rm --read-only "$image" --version
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker push "$image"

  publish:
    needs: [binary, image]
    permissions: {contents: write, packages: write}
    runs-on: ubuntu-24.04
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with: {path: dist, merge-multiple: true}
      - uses: mamba-org/setup-micromamba@add3a49764cedee8ee24e82dfde87f5bc2914462 # v2.0.7
        with: {micromamba-version: 2.9.0-0}
      - uses: azure/setup-helm@9bc31f4ebc9c6b171d7bfbaa5d006ae7abdb4310 # v5.0.1
        with: {version: v4.2.0}
      - name: The SBOM and the krew manifest
        run: |
          micromamba create --yes --channel conda-forge --prefix "$RUNNER_TEMP/syft" syft==1.44.0
          "$RUNNER_TEMP/syft/bin/syft" scan file:Cargo.lock --source-name nodesift --source-version "$GITHUB_REF_NAME" \
            --output cyclonedx-json=dist/nodesift.cdx.json
          deploy/krew-manifest.sh dist "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$GITHUB_REF_NAME" > dist/krew.yaml
      - run: |
          repository="ghcr.io/${GITHUB_REPOSITORY,,}"
          version="${GITHUB_REF_NAME#v}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker buildx imagetools create --tag "$repository:$version" "$repository:$version"-{amd64,arm64}

          sed -i "s|^  repository: nodesift$|  repository: $repository|" charts/nodesift/values.yaml
          sed "s|image: nodesift:|image: $repository:|" deploy/static-pod.yaml > dist/static-pod.yaml
          helm package charts/nodesift --destination dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm push "dist/nodesift-$version.tgz" "oci://$repository/charts"

          cp config.schema.json dist
          (cd dist && sha256sum -- * > ../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --generate-notes dist/* SHA256SUMS
