# shellcheck shell=bash
# Builds the tutorial's echo with the linker script of docs/firmware.md. It is sourced after boards.sh.
. tests/pages.sh

# guide_block LANGUAGE: prints that page's first such block of code.
guide_block() {
    local wanted=$1
    each_block docs/firmware.md print_wanted
}

print_wanted() {
    if [ "$1" = "$wanted" ]; then printf '%s\n' "$2" && wanted=''; fi
}

# build_guide [FLASH RAM TRANSOM]: makes $WORK/an386-guide, at the page's addresses or at these.
build_guide() {
    local crate=$WORK/echo target region
    target=$(target_of an386)
    mkdir -p "$crate/src"
    ln -sfn "$PWD" "$WORK/transom"
    (cd "$crate" && each_block ../transom/docs/tutorial/firmware.md save_block)
    guide_block ld >"$crate/memory.x"
    for region in FLASH RAM TRANSOM; do
        [ $# != 0 ] || break
        sed -i "s/\($region : ORIGIN =\) 0x[0-9A-F]*/\1 $1/" "$crate/memory.x"
        shift
    done
    # The boards' versions, folder and debug level, so that what has been built for them serves.
    cp "$BOARDS/Cargo.lock" "$crate"
    CARGO_PROFILE_RELEASE_DEBUG=${CARGO_PROFILE_RELEASE_DEBUG:-line-tables-only} cargo_for "$target" build \
        --quiet --release --manifest-path "$crate/Cargo.toml" --target-dir "$BUILT"
    cp "$BUILT/$target/release/echo" "$WORK/an386-guide"
}
