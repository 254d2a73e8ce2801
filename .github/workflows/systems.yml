# Runs on each system what `.ci/platforms` can only emulate. The whole of the CI is `.ci/run`.
name: systems

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  CARGO_INCREMENTAL: 0
  CARGO_TERM_COLOR: never

jobs:
  test:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - os: ubuntu-latest
            target: x86_64-unknown-linux-gnu
            typed: true
          - os: macos-latest
            target: aarch64-apple-darwin
            typed: true
          - os: windows-latest
            target: x86_64-pc-windows-gnu
            typed: true
          # Its debug info gives no types, which most leak tests expect.
          - os: windows-latest
            target: x86_64-pc-windows-msvc
            typed: false
    defaults:
      run:
        shell: bash
    env:
      RUSTUP_TOOLCHAIN: stable-${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - name: The portable suite
        run: cargo test --locked --no-fail-fast --package heaplens --package heaplens-portable-tests --test portable --test snapshots
      - name: Leak tests and references
        if: ${{ !cancelled() && matrix.typed }}
        run: cargo test --locked --no-fail-fast --package heaplens-tests --test leak_tests --test references
      - name: The command line, in a project that does not name heaplens
        if: ${{ !cancelled() }}
        run: |
          cargo build --locked --package cargo-heaplens
          .ci/command-line "$PWD/target/debug/cargo-heaplens"
