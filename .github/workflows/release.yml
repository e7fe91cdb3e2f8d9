# A tag such as v1.2.3 drafts a release, for a person to publish.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: x86_64-pc-windows-msvc, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - name: Install the minimum Rust version
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$rust" --profile minimal --target "$TARGET"
          rustup default "$rust"
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >> "$GITHUB_ENV"
      - if: runner.os == 'macOS'
        run: brew install gnu-tar
      - run: packaging/build --target "$TARGET" dist
      - name: Unpack the archive of this tag's version, and run it
        run: |
          name=freshcred-${GITHUB_REF_NAME#v}-$TARGET
          tar -xzf "dist/$name.tar.gz"
          demo() { "$name/bin/freshcred-kube" --config examples/demo.toml demo; }
          first=$(demo)
          [[ $first == *ExecCredential* && $(demo) == "$first" ]]
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/freshcred*

  draft:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/download-artifact@v5
        with: { path: dist, merge-multiple: true }
      - run: packaging/index dist "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - uses: actions/attest-build-provenance@v3
        with:
          subject-path: dist/*
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
