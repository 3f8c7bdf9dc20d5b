#!/bin/sh
# Installs termigo for the current user. Run it with --help for the options.

# The braces make the shell read all of it first, so that a download which is cut off runs nothing.
{
set -eu

# scripts/release fills these in.
stamped_release_base_url=
stamped_source_url=
stamped_prerelease=

extras='share/bash-completion/completions/termigo
share/doc/termigo/LICENSE
share/doc/termigo/THIRD-PARTY-LICENSES
share/fish/vendor_completions.d/termigo.fish
share/man/man1/termigo.1
share/zsh/site-functions/_termigo'

usage() {
    cat <<'END'
Installs termigo, with no need for root.

--version X    that version, not the latest
--dry-run      only say what it would do
--uninstall    remove it; your data stays
--from-source [FOLDER|GIT_URL]
               build it with cargo

PREFIX         where to; default ~/.local
TERMIGO_TARGET such as linux-armv7
TERMIGO_RELEASE_BASE_URL
               the release's address

Through a pipe: ... | sh -s -- --dry-run
END
}

# --ssh sends the functions from here to the next such line to a host, to learn what it is and to check what it gets.
say() { printf '%s\n' "$*"; }
have() { command -v "$1" >/dev/null 2>&1; }

fail() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

misuse() {
    printf 'error: %s; see --help\n' "$*" >&2
    exit 2
}

is_termux() {
    case ${PREFIX:-} in *com.termux*) return 0 ;; esac
    [ -n "${TERMUX_VERSION:-}" ] || [ "$(uname -o 2>/dev/null)" = Android ]
}

# uname names the kernel's processor, and a 64-bit kernel often carries a 32-bit system.
is_32_bit_userland() {
    case $(dpkg --print-architecture 2>/dev/null) in
    arm | armhf | armel) return 0 ;;
    aarch64 | arm64) return 1 ;;
    esac
    [ "$(getconf LONG_BIT 2>/dev/null)" = 32 ]
}

detect_target() {
    build="build it with --from-source"
    [ "$(uname -s)" = Linux ] || fail "termigo runs on Linux and Android, and this is $(uname -s)"
    machine=$(uname -m)
    case $machine in
    armv[0-6]*) fail "termigo needs ARMv7 or newer, and this is $machine, like the Pi 1 and the first Pi Zero" ;;
    armv7* | armv8l) processor=armv7 ;;
    aarch64 | arm64) if is_32_bit_userland; then processor=armv7; else processor=arm64; fi ;;
    x86_64 | amd64) processor=x64 ;;
    *) fail "there is no release for $machine; $build" ;;
    esac
    if is_termux; then target=android-$processor; else target=linux-$processor; fi
    [ "$target" != android-x64 ] || fail "there is no release for Android on $machine; $build"
}

# fetch NAME: into the work folder.
fetch() {
    if have curl; then
        # A redirect must not lead down to plain HTTP.
        curl -fsSL --proto-redir "=https,${base%%:*}" --retry 2 --connect-timeout 20 --speed-limit 1 --speed-time 60 \
            -o "$work/$1" "$base/$1"
    elif have wget; then
        # Debian's busybox crashes on -T.
        patience=$(if wget --version >/dev/null 2>&1; then say -T60; fi)
        said=$(wget ${patience:+"$patience"} -O "$work/$1" "$base/$1" 2>&1) || { say "$said" | grep . | tail -n 1 >&2 && false; }
    else
        fail "found neither curl nor wget; install one"
    fi || fail "cannot download $base/$1; check the network and the address. Nothing was changed."
}

sha256() {
    if have sha256sum; then
        sha256sum
    elif have shasum; then
        shasum -a 256
    else
        fail "found no sha256sum, so the download cannot be checked; install coreutils"
    fi
}

# --ssh needs no more.

# Sets $version and $checksum from SHA256SUMS: the wanted version, else the highest. 1.0.0-rc.1 sorts as
# 1.0.0.0.rc.1, below 1.0.0.1.
choose_release() {
    fetch SHA256SUMS
    grep -q termigo- "$work/SHA256SUMS" ||
        fail "$base/SHA256SUMS is no list of checksums; check the address, and that this network needs no sign-in. Nothing was changed."
    # Without a byte order mark and CRLF, as an editor may have saved it.
    found=$(LC_ALL=C tr -cd '\n -~' <"$work/SHA256SUMS" |
        sed -n "s/^\([0-9a-fA-F]\{64\}\)  *[*]\{0,1\}termigo-\([0-9][0-9A-Za-z.+-]*\)-$target\.tar\.gz *\$/\2 \1/p" |
        awk -v wanted="$version" 'wanted == "" || $1 == wanted { key = $1; sub(/-|$/, $1 ~ /-/ ? ".0." : ".1.", key); print key, $0 }' |
        sort -t . -k 1,1n -k 2,2n -k 3,3n -k 4,4n -k 5,5 -k 6,6n | tail -n 1)
    found=${found#* }
    [ -n "$found" ] || fail "$base/SHA256SUMS has no checksum of termigo ${version:+$version }for $target; see there what is released. Nothing was changed."
    version=${found% *}
    checksum=$(say "${found#* }" | tr A-F a-f)
}

# Takes only the expected entries, each to a place that is chosen here.
unpack() {
    name=termigo-$version-$target
    fetch "$name.tar.gz"
    actual=$(sha256 <"$work/$name.tar.gz")
    [ "${actual%% *}" = "$checksum" ] || fail "$name.tar.gz has the wrong SHA-256, so it is damaged or altered; try again. Nothing was changed."
    for path in bin/termigo $extras; do
        mkdir -p "$work/new/${path%/*}"
        if tar -tzvf "$work/$name.tar.gz" "$name/$path" 2>/dev/null | grep -q '^-'; then
            tar -xzOf "$work/$name.tar.gz" "$name/$path" >"$work/new/$path" ||
                fail "cannot unpack into $prefix/bin; free some space. Nothing was changed."
        elif [ "$path" = bin/termigo ]; then
            fail "$name.tar.gz lacks $name/$path, so it is no release for $target. Nothing was changed."
        fi
    done
}

build() {
    have cargo || fail "building needs Rust: pkg install rust in Termux, elsewhere https://rustup.rs"
    if [ ! -d "$source" ]; then
        have git || fail "fetching the source needs git; install it"
        git clone -q --depth 1 ${version:+--branch "v$version"} -- "$source" "$work/source" || fail "cannot fetch $source"
        source=$work/source
    fi
    (cd "$source" && cargo install --locked --path . --root "$work/new") || fail "the build failed. Nothing was changed."
    "$source/scripts/write-manuals" "$work/new" "$work/new/bin/termigo"
}

# test_run FILE: sets $said.
test_run() {
    said=$("$1" --version 2>/dev/null) || return 1
    [ -n "$source" ] || [ "$said" = "termigo $version ($target)" ]
}

# Each file is renamed into place, so that none is ever half written.
put_in_place() {
    new=$work/new/bin/termigo
    chmod 755 "$new"
    test_run "$new" || fail "the new binary does not run here as termigo${target:+ $version for $target}${said:+, but says: $said}. Nothing was changed."
    if [ -f "$binary" ] && ! cmp -s "$binary" "$new"; then
        cp -p "$binary" "$work/previous"
        mv -f "$work/previous" "$previous"
    fi
    sync "$new" 2>/dev/null || :
    mv -f "$new" "$binary"
    for path in $extras; do
        [ -f "$work/new/$path" ] || continue
        { mkdir -p "$prefix/${path%/*}" && mv -f "$work/new/$path" "$prefix/$path"; } 2>/dev/null ||
            say "Left out $prefix/$path, which cannot be written."
    done
    test_run "$binary" || fail "$binary was installed, but does not run"
    say "Installed $said as $binary"
}

advise() {
    case :$PATH: in
    *":$prefix/bin:"* | *":$prefix/bin/:"*)
        first=$(command -v termigo || :)
        cmp -s "$first" "$binary" || say "$first comes before it on PATH; remove that one."
        ;;
    *)
        say "That folder is not on PATH. Add this line to ~/.profile, and run it now:"
        say "  export PATH=\"$(say "$prefix" | sed 's/["$`\\]/\\&/g')/bin:\$PATH\""
        ;;
    esac
    say "\`termigo smoke\` tests it on this device, and \`termigo\` starts it."
}

uninstall() {
    removed='' left=''
    for path in bin/termigo bin/.termigo.previous $extras; do
        [ -e "$prefix/$path" ] || continue
        removed=yes
        if [ -n "$is_dry" ]; then say "Would remove $prefix/$path"; else rm -f "$prefix/$path" || left=yes; fi
    done
    [ -n "$removed" ] || fail "termigo is not installed in $prefix; set PREFIX to where it is"
    [ -z "$is_dry" ] || return 0
    rm -rf "$prefix"/bin/.termigo-??????
    [ -z "$left" ] || fail "the files named above are left; remove them as their owner"
    rmdir "$prefix/share/doc/termigo" 2>/dev/null || :
    say "Removed termigo. Your sessions, settings and keys are still in ${TERMIGO_HOME:-${HOME:-}/.termigo}"
}

# In the prefix: a rename does not cross filesystems, and the temporary folder may be missing or forbid running.
make_work_folder() {
    # Left by a run that was killed.
    find "$prefix/bin" -maxdepth 1 -name '.termigo-??????' -mmin +1440 -exec rm -rf {} + 2>/dev/null || :
    work=$(mkdir -p "$prefix/bin" 2>/dev/null && mktemp -d "$prefix/bin/.termigo-XXXXXX" 2>/dev/null) ||
        fail "cannot write to $prefix/bin; free some space, or set PREFIX to a folder of your own"
    trap 'rm -rf "$work"' EXIT
    trap 'exit 130' HUP INT TERM
}

read_options() {
    action=install is_dry='' source='' version=${TERMIGO_VERSION:-} target=''
    while [ $# -gt 0 ]; do
        case $1 in
        --version) [ $# -gt 1 ] || misuse "--version needs one, such as 0.1.0"; version=$2 && shift ;;
        --version=*) version=${1#*=} ;;
        --dry-run) is_dry=yes ;;
        --uninstall) action=uninstall ;;
        --from-source)
            action=build
            case ${2:--} in -*) ;; *) source=$2 && shift ;; esac
            ;;
        -h | --help) usage && exit ;;
        *) misuse "there is no option $1" ;;
        esac
        shift
    done
    version=${version#[vV]}
    case $version in [!0-9]* | *[!0-9A-Za-z.+-]*) misuse "$version is no version; one looks like 0.1.0" ;; esac
}

install_release() {
    target=${TERMIGO_TARGET:-}
    case $target in
    "") detect_target ;;
    android-armv7 | android-arm64 | linux-armv7 | linux-arm64 | linux-x64) ;;
    *) fail "TERMIGO_TARGET is $target; use android-armv7, android-arm64, linux-armv7, linux-arm64 or linux-x64" ;;
    esac
    base=${TERMIGO_RELEASE_BASE_URL:-$stamped_release_base_url}
    # A forge's "latest" passes over a pre-release.
    version=${version:-$stamped_prerelease}
    base=${base%/}
    case $base in
    http://* | https://* | file://*) ;;
    "") fail "this copy of the installer has no address; set TERMIGO_RELEASE_BASE_URL to that of a release for $target, or pass --from-source" ;;
    *) fail "TERMIGO_RELEASE_BASE_URL must start with https://" ;;
    esac
    # A forge keeps each version in a folder of its own.
    case $version:$base in ?*:*/latest/download) base=${base%/latest/download}/download/v$version ;; esac
    if [ -n "$is_dry" ]; then
        say "Would download termigo ${version:-(the latest)} for $target from $base,"
        say "check its SHA-256, test-run it, and install it as $binary"
        return
    fi
    for program in awk grep gzip sed sort tar; do have $program || fail "found no $program; install it"; done
    make_work_folder
    choose_release
    say "Downloading termigo $version for $target ..."
    unpack
    put_in_place
    advise
}

install_from_source() {
    checkout=$(dirname "$0")/..
    [ -n "$source" ] || [ ! -f "$checkout/release/install.sh" ] || source=$checkout
    source=${source:-$stamped_source_url}
    [ -n "$source" ] || misuse "--from-source needs the folder or git address of termigo's source"
    case $source in *:*) ;; *) [ -d "$source" ] || fail "there is no folder $source" ;; esac
    [ -z "$version" ] || [ ! -d "$source" ] || misuse "a folder is built as it stands; check that version out, and leave out --version"
    if [ -n "$is_dry" ]; then
        say "Would build $source with cargo, test-run it, and install it as $binary"
        return
    fi
    make_work_folder
    build
    put_in_place
    advise
}

# Other projects use the name. A termigo that cannot run still holds the name of its variable.
is_ours() {
    case $("$binary" --version 2>/dev/null) in "termigo "*" (linux-"*")" | "termigo "*" (android-"*")") return 0 ;; esac
    grep -q TERMIGO_RELEASE_BASE_URL "$binary"
}

main() {
    read_options "$@"
    [ -n "${PREFIX:-}${HOME:-}" ] || fail "neither PREFIX nor HOME is set; set PREFIX to where termigo should go"
    prefix=${PREFIX:-$HOME/.local}
    case $prefix in \~ | \~/*) prefix=$HOME${prefix#?} ;; /*) ;; *) prefix=$PWD/$prefix ;; esac
    prefix=${prefix%/}
    binary=$prefix/bin/termigo previous=$prefix/bin/.termigo.previous
    [ ! -d "$binary" ] || fail "$binary is a folder; move it away"
    [ ! -s "$binary" ] || is_ours ||
        fail "$binary is another program of that name; move it away, or set PREFIX to another folder"
    case $action in
    install) install_release ;;
    build) install_from_source ;;
    uninstall) uninstall ;;
    esac
}

main "$@" </dev/null
}
