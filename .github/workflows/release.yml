# A tag such as v0.1.0 makes a draft release. Nothing is uploaded to a registry.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yml

  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: x86_64 }
          - { runner: ubuntu-24.04-arm, arch: aarch64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # Built against glibc 2.17, since clusters keep old systems for a long time.
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.arch }}
          manylinux: "2014"
          args: --release --out dist
      - name: Try the wheel, and pack its binary with completions and the man page
        env:
          NAME: ncclscope-${{ github.ref_name }}-${{ matrix.arch }}-linux
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --no-index dist/*.whl
          mkdir -p "$NAME/completions" packed
          cp "$RUNNER_TEMP/venv/bin/ncclscope" LICENSE README.md "$NAME"
          program=$NAME/ncclscope
          test "$("$program" --version)" = "ncclscope ${GITHUB_REF_NAME#v}"
          "$program" analyze samples/simulated/jobs/healthy-h100-2x8.log.gz
          "$program" man -o "$NAME/ncclscope.1"
          "$program" completions bash -o "$NAME/completions/ncclscope.bash"
          "$program" completions zsh -o "$NAME/completions/_ncclscope"
          "$program" completions fish -o "$NAME/completions/ncclscope.fish"
          tar -czf "packed/$NAME.tar.gz" "$NAME"
          cp dist/*.whl packed
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: packed

  release:
    needs: [check, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.tar.gz *.whl > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./*
