# shellcheck shell=sh
# Sourced by the other scripts: where things are, and installing what is missing.

root=$(cd "$(dirname "$0")/.." && pwd)
# Toolchains and models that the scripts fetch.
# shellcheck disable=SC2034
tools=${TERMIGO_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/termigo-tools}
# Apart from the native builds, since each would make the other build its macros again.
# shellcheck disable=SC2034
cross_target=${CARGO_TARGET_DIR:-$root/target}/cross
PATH=$HOME/.cargo/bin:$PATH

have() { command -v "$1" >/dev/null 2>&1; }

fail() {
    echo "error: $*" >&2
    exit 1
}

# install_packages TERMUX_PACKAGES DEBIAN_PACKAGES
install_packages() {
    # shellcheck disable=SC2086
    if [ -n "${TERMUX_VERSION:-}" ]; then
        pkg install -y $1
    elif have apt-get; then
        sudo=
        [ "$(id -u)" = 0 ] || sudo=sudo
        echo "Installing $2" >&2
        $sudo apt-get update -qq
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $2
    else
        fail "install these with your package manager, then run this again: $2"
    fi </dev/null >&2
}

# need PROGRAM [PACKAGE]
need() { have "$1" || install_packages "${2:-$1}" "${2:-$1}"; }

rust_is_recent() {
    wanted=$(sed -n 's/^rust-version = "1\.\(.*\)"/\1/p' "$root/Cargo.toml")
    have cargo && [ "$(rustc -V | cut -d. -f2)" -ge "$wanted" ] 2>/dev/null
}

need_rust() {
    have cc || install_packages clang build-essential
    if rust_is_recent; then
        return
    elif [ -n "${TERMUX_VERSION:-}" ]; then
        install_packages rust ""
    elif have rustup; then
        rustup toolchain install stable --profile minimal >&2
        export RUSTUP_TOOLCHAIN=stable
    else
        need curl "curl ca-certificates"
        curl --proto '=https' -fsS https://sh.rustup.rs | sh -s -- -y --no-modify-path --profile minimal >&2
    fi
    rust_is_recent || fail "Rust 1.$wanted or newer is needed; install it from https://rustup.rs"
}

# need_python_tools FOLDER PACKAGE...
need_python_tools() {
    venv=$1
    shift
    [ "$(cat "$venv/packages" 2>/dev/null)" = "$*" ] && return
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python python3-venv
    python3 -m venv "$venv"
    "$venv/bin/pip" install -q --no-compile "$@" >&2
    echo "$*" >"$venv/packages"
}

need_micromamba() { have micromamba || fail "this needs micromamba: https://mamba.readthedocs.io"; }

node_version=26

# Puts them and Node on PATH: need_node_packages FOLDER PACKAGE...
need_node_packages() {
    if ! [ "$(node -p 'parseInt(process.versions.node)' 2>/dev/null)" -ge "$node_version" ] 2>/dev/null; then
        need_micromamba
        node=$tools/node-$node_version
        [ -x "$node/bin/node" ] || micromamba create -qy -p "$node" -c conda-forge "nodejs>=$node_version"
        PATH=$node/bin:$PATH
    fi
    prefix=$1
    shift
    PATH=$prefix/node_modules/.bin:$PATH
    [ "$(cat "$prefix/packages" 2>/dev/null)" = "$*" ] && return
    npm install --silent --ignore-scripts --prefix "$prefix" "$@"
    echo "$*" >"$prefix/packages"
}

# Android 7, the oldest that Termux runs on.
android_api=24

# Prints the folder with the NDK's compilers.
ndk_programs() {
    for ndk in "${ANDROID_NDK_HOME:-${ANDROID_NDK_ROOT:-}}"/toolchains/llvm/prebuilt/*/bin; do
        [ ! -x "$ndk/aarch64-linux-android$android_api-clang" ] || { echo "$ndk" && return; }
    done
    fail "Android needs an NDK (r25 or newer) in ANDROID_NDK_HOME, or \`cross\` with Docker or Podman"
}

# Prints a value for cargo's --config that keeps the builder's folders out of a binary: without_local_paths SYSROOT
without_local_paths() {
    printf 'target."cfg(all())".rustflags=["--remap-path-prefix=%s=/rust"' "$1"
    cargo fetch -q --locked --manifest-path "$root/Cargo.toml"
    for crates in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
        printf ',"--remap-path-prefix=%s=/crates"' "$crates"
    done
    echo ']'
}

target_names() { sed -n 's/^\([a-z][^ ]*\) .*/\1/p' "$root/release/targets" | xargs; }

# Sets $triple and $budget: look_up_target NAME
look_up_target() {
    # shellcheck disable=SC2034
    while read -r name triple budget; do
        [ "$name" != "$1" ] || return 0
    done <"$root/release/targets"
    fail "there is no target $1; the targets are $(target_names)"
}

# Whether to build with `cross`. TERMIGO_BUILDER=cross or =local decides; otherwise it only stands in for a
# missing NDK, as its binaries are larger.
uses_cross() {
    case ${TERMIGO_BUILDER:-} in
    cross) have cross || fail "cross is missing; install it with: cargo install cross" ;;
    local) false ;;
    "") [ "${triple#*android}" != "$triple" ] && have cross && ! (ndk_programs) >/dev/null 2>&1 &&
        { docker info || podman info; } >/dev/null 2>&1 ;;
    *) fail "TERMIGO_BUILDER is $TERMIGO_BUILDER; set it to cross or local" ;;
    esac
}
