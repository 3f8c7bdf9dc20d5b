name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    # This image has an Android NDK in ANDROID_NDK_HOME.
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      TERMIGO_BUILDER: local
      RUSTUP_TOOLCHAIN: 1.100.1
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag names the crate's version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component rust-src
      - run: scripts/test
      - run: scripts/release
        env:
          TERMIGO_RELEASE_BASE_URL: ${{ github.server_url }}/${{ github.repository }}/releases/latest/download
          TERMIGO_SOURCE_URL: ${{ github.server_url }}/${{ github.repository }}
      - run: scripts/test-release linux-x64 linux-armv7 linux-arm64
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  termux:
    needs: build
    # It runs 32-bit ARM code too, with no emulator.
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 20
    strategy:
      matrix:
        include:
          - { image: arm, target: android-armv7 }
          - { image: aarch64, target: android-arm64 }
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist
      - name: Install and smoke-test in Termux
        env:
          IMAGE: ${{ matrix.image }}
          TARGET: ${{ matrix.target }}
        # Docker's default profile forbids the personality call, which 32-bit bionic makes as it starts.
        run: |
          docker run --rm --security-opt seccomp=unconfined --volume "$PWD/dist:/dist:ro" "termux/termux-docker:$IMAGE" \
            sh -c 'TERMIGO_RELEASE_BASE_URL=file:///dist sh /dist/install.sh >&2 && termigo smoke --json' >smoke.json ||
            { cat smoke.json; exit 1; }
          jq -e --arg target "$TARGET" '.ok and .target == $target' smoke.json

  publish:
    needs: termux
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          options=(--repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes)
          if [[ $GITHUB_REF_NAME == *-* ]]; then options+=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" dist/* "${options[@]}"
