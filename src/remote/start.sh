# shellcheck shell=sh disable=SC2154
# What the host's sh reads from the connection. $version and $greeting are set before it.

own=${TERMIGO_HOME:-$HOME/.termigo}/remote/termigo-$version

serves() { [ "$("$1" --serve-workspace </dev/null 2>/dev/null)" = "$greeting" ]; }

start() {
    for program in "$own" termigo "$HOME/.local/bin/termigo"; do
        if serves "$program"; then exec "$program" --serve-workspace; fi
    done
    echo "termigo says missing"
}

# receive BYTES CHECKSUM. It needs the installer's functions.
receive() {
    new=$own.$$
    trap 'rm -f "$new"' EXIT
    (umask 077 && mkdir -p "${own%/*}" && : >"$new") || fail "cannot write to ${own%/*}"
    echo "termigo says ready"
    head -c "$1" >"$new" || fail "cannot write to ${own%/*}; free some space"
    [ "$(sha256 <"$new" | cut -c1-64)" = "$2" ] || fail "what arrived has another checksum; try again"
    chmod 700 "$new"
    serves "$new" || fail "that build does not run there; install termigo $version on it yourself"
    mv -f "$new" "$own" && exec "$own" --serve-workspace
    exit 1
}
