# shellcheck shell=bash
# Installs what a step needs. Steps source this from the top of the checkout.

# Tools that are unpacked rather than installed go here.
TOOLS=${TRANSOM_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/transom-tools}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# need_packages DEBIAN-PACKAGE...
need_packages() {
    local package missing=()
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
            missing+=("$package")
    done
    [ "${#missing[@]}" -gt 0 ] || return 0
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# need_target TARGET
# Fails if rustup cannot add it, and then provides the source from which to build the standard crates.
need_target() {
    local sysroot version
    sysroot=$(rustc --print sysroot)
    if [ -z "${TRANSOM_BUILD_STD:-}" ] &&
        { [ -d "$sysroot/lib/rustlib/$1" ] || rustup target add "$1" >&2; }; then
        return 0
    fi
    if [ ! -d "$sysroot/lib/rustlib/src" ] && ! rustup component add rust-src >&2; then
        version=$(rustc -V | cut -d ' ' -f 2)
        micromamba create -q -y -p "$TOOLS/rust-src" -c conda-forge --no-deps "rust-src=$version" >&2
        ln -s "$TOOLS/rust-src/lib/rustlib/src" "$sysroot/lib/rustlib/src"
    fi
    return 1
}

# cargo_for TARGET SUBCOMMAND [ARGUMENT...]
# Runs cargo for another target.
cargo_for() {
    local target=$1 subcommand=$2 crates=std
    shift 2
    if need_target "$target"; then
        cargo "$subcommand" --target "$target" "$@"
        return
    fi
    case $target in *-none-*) crates=core ;; esac
    RUSTC_BOOTSTRAP=1 cargo "$subcommand" -Zbuild-std="$crates" --target "$target" "$@"
}

# need_qemu PROGRAM...
# Puts QEMU's programs on the PATH. Installing its packages can remove a newer qemu-utils, so they
# are unpacked under $TOOLS.
need_qemu() {
    command -v "$@" | awk -v n=$# 'END { exit NR != n }' && return
    local root=$TOOLS/qemu work
    if [ ! -d "$root" ]; then
        mkdir -p "$TOOLS"
        work=$(mktemp -d "$root.XXXXXX")
        as_root apt-get update -qq
        (
            cd "$work" || exit
            apt-get -s install --no-install-recommends qemu-system-arm qemu-system-misc qemu-user |
                awk '/^Inst/ { print $2 }' | xargs apt-get download -qq
            for package in ./*.deb; do dpkg -x "$package" root; done
        ) >&2
        mv -T "$work/root" "$root" || [ -d "$root" ]
        rm -rf "$work"
    fi
    local libraries
    libraries=$root/usr/lib/$(uname -m)-linux-gnu
    export PATH=$root/usr/bin:$PATH QEMU_MODULE_DIR=$libraries/qemu
    export LD_LIBRARY_PATH=$libraries:${libraries/\/usr\/lib\///lib/}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}
