# Builds and tries every package, and keeps them as the run's artifacts. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  binaries:
    strategy:
      fail-fast: false
      matrix:
        include:
          # An old glibc, so that the binary runs on most distributions.
          - { platform: linux-x64, runner: ubuntu-24.04, image: quay.io/pypa/manylinux_2_28_x86_64 }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm, image: quay.io/pypa/manylinux_2_28_aarch64 }
          - { platform: darwin-arm64, runner: macos-15, image: "" }
          - { platform: darwin-x64, runner: macos-15-intel, image: "" }
          - { platform: win32-x64, runner: windows-2025, image: "" }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: dtolnay/rust-toolchain@1.95.0
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - if: matrix.image == ''
        uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - if: matrix.image != ''
        run: echo /opt/python/cp312-cp312/bin >> "$GITHUB_PATH"
      - run: python -m pip install 'maturin>=1.9,<2'
      - run: python packaging/build.py wheel npm archive
      - run: python packaging/check.py wheel npm archive
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: target/dist

  crates:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: dtolnay/rust-toolchain@1.95.0
      - run: python3 packaging/build.py crates
      - run: python3 packaging/check.py crates
      - uses: actions/upload-artifact@v4
        with:
          name: crates
          path: target/dist
