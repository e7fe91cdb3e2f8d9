# Linux runs every check. macOS and Windows run the tests that need no real server.
name: Test
on:
  push:
    branches: ["**"]
  pull_request:
permissions:
  contents: read
concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true
defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - name: Install the minimum Rust version
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$rust" --profile minimal --component clippy,rustfmt
          rustup default "$rust"

      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v2
        with: { init-shell: none }
      - name: Run every check
        if: runner.os == 'Linux'
        run: |
          # The programs that the tests take from the system, and not from scripts/tools.sh.
          sudo apt-get update
          sudo apt-get install --yes groff man-db
          .ci/run

      - name: Run the tests that need no real server
        if: runner.os != 'Linux'
        env:
          # Those that come with macOS. The runner's other programs have unknown versions.
          TEST_PROGRAMS: bash dash ssh-keygen zsh
        run: |
          # The default limit on open files is 256 on macOS.
          if [[ $RUNNER_OS == macOS ]]; then ulimit -n 4096; fi
          cargo test --locked --no-fail-fast --workspace --exclude freshcred-bench --exclude freshcred-sim
