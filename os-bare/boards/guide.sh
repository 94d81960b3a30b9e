# shellcheck shell=bash
# Builds the first echo from the text of docs/firmware.md. It is sourced after boards.sh.

# guide_block LANGUAGE [FIRST-LINE-PATTERN]: prints the page's first such block of code.
guide_block() {
    awk -v fence="\`\`\`$1" -v first="${2:-}" '
        inside && /^```$/ { if (found) exit; inside = 0 }
        inside == 1 { found = $0 ~ first; inside = 2 }
        inside && found
        index($0, fence) == 1 { inside = 1 }' docs/firmware.md
}

# build_guide [FLASH RAM TRANSOM]: makes $WORK/an386-guide, at the page's addresses or at these.
build_guide() {
    local crate=$WORK/echo target region
    target=$(target_of an386)
    mkdir -p "$crate/src"
    ln -sfn "$PWD" "$WORK/transom"
    guide_block toml Cargo.toml >"$crate/Cargo.toml"
    guide_block ld >"$crate/memory.x"
    guide_block rust build.rs >"$crate/build.rs"
    guide_block rust src/main.rs >"$crate/src/main.rs"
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
