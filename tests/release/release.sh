# shellcheck shell=bash
# The released commit and today's code, built side by side. The scripts beside this file source it
# from the top of the checkout.
. tests/tools.sh

RELEASE=9fbd11089a769d4a28adc0ec440ed3d736d6738f
# Its files, and in their own `target` all that is built from them alone.
RELEASED=$TOOLS/release-${RELEASE:0:7}

# in_release CARGO-ARGUMENT...
in_release() (
    cd "$RELEASED" || exit
    # It moves too few bytes to repay optimising.
    local crate cheap=()
    for crate in transom-{check,core,linux}; do cheap+=(--config "profile.dev.package.$crate.opt-level=0"); done
    CARGO_TARGET_DIR=target CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false cargo "${cheap[@]}" "$@"
)

unpack_release() (
    take_turn
    [ ! -d "$RELEASED" ] || exit 0
    folder=$(mktemp -d "$RELEASED.XXXXXX")
    git archive "$RELEASE" | tar x -C "$folder"
    mv -T "$folder" "$RELEASED"
)

# externs: turns cargo's messages into the options with which rustc finds the libraries that it built.
externs() {
    jq -rs '[.[].filenames[]? | select(endswith(".rlib"))] as $all
        | ($all | map("-L" + sub("(/deps)?/[^/]*$"; "/deps")) | unique[]),
          ($all[] | capture("^(?<path>.*/lib(?<name>transom_\\w+|tokio|hyper\\w*|http_body_util|embedded_io)(-\\w+)?\\.rlib)$")
              | "--extern=\(.name)=\(.path)")'
}

# keep_side released|today FOLDER: keeps what cargo built, given its messages, in $WORK/SIDE.
keep_side() {
    mkdir "$WORK/$1"
    externs >"$WORK/$1/externs"
    cp "$2/transom" "$WORK/$1"
    cp "$2/libtransom.so" "$WORK/$1/libtransom.so.1"
}

# Puts each side's command and C library in $WORK/released and $WORK/today.
build_both() {
    local options=(build --quiet --locked --message-format json-render-diagnostics --lib --bins)
    need_packages jq
    unpack_release
    in_release "${options[@]}" -p transom-cli -p transom-c -p transom-linux |
        keep_side released "$RELEASED/target/debug"
    # With these options, it finds everything built by the tests.
    cargo "${options[@]}" --workspace --examples | keep_side today "${CARGO_TARGET_DIR:-target}/debug"
}

# build_rust SIDE SOURCE NAME [RUSTC-OPTION...]: makes $WORK/SIDE/NAME with that side's crates.
build_rust() {
    rustc --edition 2024 "@$WORK/$1/externs" "$2" -o "$WORK/$1/$3" "${@:4}"
}

# build_against SIDE SOURCE NAME: makes $WORK/SIDE/NAME with that side's header and C library.
build_against() {
    local root=.
    [ "$1" = today ] || root=$RELEASED
    cc -std=c99 -Wall -Wextra -Wpedantic -Werror -I "$root/core/c/include" "$2" \
        "$WORK/$1/libtransom.so.1" -o "$WORK/$1/$3"
}

# on SIDE PROGRAM [ARGUMENT...]: runs it with that side's C library, and its programs on the PATH.
on() {
    LD_LIBRARY_PATH=$WORK/$1 PATH=$WORK/$1:$PATH timeout 120 "${@:2}"
}

# behind SIDE PROGRAM [ARGUMENT...]: the same in the background, as a job that `kill` ends.
behind() {
    LD_LIBRARY_PATH=$WORK/$1 PATH=$WORK/$1:$PATH timeout 120 "${@:2}" <&0 &
}

# Ends the job with this id.
dismiss() {
    kill "$1"
    wait "$1" || true
}

# Sets $udp to a loopback address that no other process has, and that this one has not used.
next_udp() {
    udp_port=$((${udp_port:-7000} + 1))
    # shellcheck disable=SC2034 # For the scripts that source this.
    udp=udp://127.$((128 | $$ >> 16)).$(($$ >> 8 & 255)).$(($$ & 255)):$udp_port
}

# For a script that does not get them from boards.sh: $WORK, and an end to its jobs.
make_work() {
    WORK=$(mktemp -d)
    trap 'jobs -p | xargs -r kill 2>/dev/null || true; rm -rf "$WORK"' EXIT
}
