name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  server:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # The supported release with the oldest C library, so that the binaries run on all the others.
    container: ubuntu:22.04
    defaults:
      run:
        shell: bash
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
      - run: scripts/package dist
      - name: Check that the tag is the package's version
        run: test "v$(dpkg-deb --field dist/*.deb Version)" = "$GITHUB_REF_NAME"
      - name: Pack the CLI alone
        run: |
          dpkg-deb --extract dist/*.deb unpacked
          cp unpacked/usr/share/doc/pols/{copyright,third-party-notices.txt} unpacked/usr/bin
          tar -czf "dist/pols-cli-Linux-$RUNNER_ARCH.tar.gz" -C unpacked/usr/bin pols copyright third-party-notices.txt
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/

  cli:
    needs: server
    strategy:
      matrix:
        runner: [macos-latest, windows-latest]
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: ubuntu-24.04
          path: linux
      - run: |
          rustup update stable
          cargo install --locked --path crates/cli --root built
          tar -xzf linux/pols-cli-*.tar.gz -C built/bin copyright third-party-notices.txt
          mkdir dist
          tar -czf "dist/pols-cli-$RUNNER_OS-$RUNNER_ARCH.tar.gz" -C built/bin .
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/

  publish:
    needs: cli
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: |
          sha256sum -- * | tee ../SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes -- * ../SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
