# shellcheck shell=bash
# Installs what a step needs. Steps source this from the top of the checkout.

# Tools that are unpacked rather than installed go here.
TOOLS=${TRANSOM_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/transom-tools}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# leave_out WHAT-AND-WHY: says what a step cannot check here. tests/run repeats it in its summary.
leave_out() {
    echo "left out: $1" | tee -a "${TRANSOM_LEFT_OUT:-/dev/null}" >&2
}

# The status of a step that has called leave_out and cannot go on.
LEFT_OUT=77

# Waits for other steps' installs, and holds them off until this subshell ends.
take_turn() {
    mkdir -p "$TOOLS"
    exec 9>"$TOOLS/lock"
    flock 9
}

# need_packages DEBIAN-PACKAGE...
need_packages() (
    missing=()
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
            missing+=("$package")
    done
    [ "${#missing[@]}" -gt 0 ] || return 0
    take_turn
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        -o Dpkg::Options::=--force-unsafe-io "${missing[@]}" >/dev/null
)

# from_conda FOLDER ARGUMENT...: installs conda-forge's packages there. Its status is $LEFT_OUT without
# micromamba, whose set-up for a shell puts it in MAMBA_EXE and not on the PATH.
from_conda() {
    local micromamba
    micromamba=$(command -v "${MAMBA_EXE:-micromamba}") || return $LEFT_OUT
    "$micromamba" create -q -y -p "$1" -c conda-forge "${@:2}" >&2
}

# need_program PACKAGE: builds its program in target/debug.
need_program() {
    local scope=(-p "$1")
    # This has the features that the tests are built with, and so finds the libraries ready.
    [ -z "${TRANSOM_WHOLE_WORKSPACE:-}" ] || scope=(--workspace --lib --bins --examples)
    cargo build --quiet --locked "${scope[@]}"
}

# copy_checkout FOLDER: makes a repository of the working tree, with what has not been committed.
copy_checkout() {
    mkdir "$1"
    git ls-files -z --cached --others --exclude-standard | tar c --null --ignore-failed-read -T - | tar x -C "$1"
    git -C "$1" init -q
    git -C "$1" add -A
    git -C "$1" -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -q -m test
}

# Gets the source from which the standard crates can be built.
need_rust_source() (
    sysroot=$(rustc --print sysroot)
    exec 9<"$sysroot" && flock 9
    if [ -d "$sysroot/lib/rustlib/src" ] || rustup component add rust-src >&2; then return; fi
    from_conda "$TOOLS/rust-src" --no-deps "rust-src=$(rustc -V | cut -d ' ' -f 2)" || return
    ln -s "$TOOLS/rust-src/lib/rustlib/src" "$sysroot/lib/rustlib/src"
)

# need_target TARGET
# Fails if rustup cannot add it, and then provides the source. Ends the script if that cannot be had.
need_target() {
    local sysroot status=0
    sysroot=$(rustc --print sysroot)
    # A target's folder appears before it is whole.
    if [ -z "${TRANSOM_BUILD_STD:-}" ] &&
        { flock 9 && { [ -d "$sysroot/lib/rustlib/$1" ] || rustup target add "$1" >&2; }; } 9<"$sysroot"; then
        return 0
    fi
    need_rust_source || status=$?
    [ $status != $LEFT_OUT ] || leave_out "all from $1 on: it needs rustup's downloads, or micromamba"
    [ $status = 0 ] || exit $status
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
    case $target in *-none | *-none-*) crates=core ;; esac
    RUSTC_BOOTSTRAP=1 cargo "$subcommand" -Zbuild-std="$crates" --target "$target" "$@"
}

# need_qemu PROGRAM...
# Puts QEMU's programs on the PATH. Installing its packages can remove a newer qemu-utils, so they
# are unpacked under $TOOLS.
need_qemu() {
    command -v "$@" | awk -v n=$# 'END { exit NR != n }' && return
    local root=$TOOLS/qemu
    [ -d "$root" ] || (
        take_turn
        [ ! -d "$root" ] || exit 0
        work=$(mktemp -d "$root.XXXXXX")
        cd "$work" || exit
        as_root apt-get update -qq
        apt-get -s install --no-install-recommends qemu-system-arm qemu-system-misc qemu-user |
            awk '/^Inst/ { print $2 }' | xargs apt-get download -qq
        for package in ./*.deb; do dpkg -x "$package" root; done
        mv -T root "$root"
        rm -rf "$work"
    ) >&2
    local libraries
    libraries=$root/usr/lib/$(uname -m)-linux-gnu
    export PATH=$root/usr/bin:$PATH QEMU_MODULE_DIR=$libraries/qemu
    export LD_LIBRARY_PATH=$libraries:${libraries/\/usr\/lib\///lib/}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}
