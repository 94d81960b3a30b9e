# shellcheck shell=bash
# Builds firmware and boots it in QEMU. The scripts beside this file source it from the top of the
# checkout, and get a directory $WORK with the boards' memory in it.
. tests/tools.sh
need_qemu qemu-system-arm qemu-system-riscv32

BOARDS=os-bare/boards
BUILT=${CARGO_TARGET_DIR:-$BOARDS/target}
WORK=$(mktemp -d)
MEMORY=$WORK/memory
# Where the linker scripts put the window in that file.
WINDOW=$((4 << 20))
emulators=()
trap 'power_off; rm -rf "$WORK"' EXIT

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

target_of() {
    case $1 in
        an385) echo thumbv6m-none-eabi ;;
        an386) echo thumbv7em-none-eabi ;;
        an521) echo thumbv8m.main-none-eabi ;;
        riscv32) echo riscv32imac-unknown-none-elf ;;
        *) fail "there is no board '$1': try an385, an386, an521 or riscv32" ;;
    esac
}

# build BOARD IMAGE [FEATURE]: makes $WORK/BOARD-IMAGE.
build() {
    local target
    target=$(target_of "$1")
    DEFMT_LOG=info cargo_for "$target" build --quiet --locked --release \
        --manifest-path "$BOARDS/firmware/Cargo.toml" --bin "$2" --features "$1 ${3:-}"
    cp "$BUILT/$target/release/$2" "$WORK/$1-$2"
}

# build_c soft|hard: makes $WORK/an386-c-IMAGE for each image in C, and $WORK/libtransom.a.
build_c() {
    local target=thumbv7em-none-eabi folder=$WORK/c-$1 image flags=()
    [ "$1" = soft ] || target+=hf
    need_packages cmake make gcc-arm-none-eabi libnewlib-arm-none-eabi
    need_target "$target" || { flags=(-DTRANSOM_CARGO_FLAGS=-Zbuild-std=core); local -x RUSTC_BOOTSTRAP=1; }
    cmake -S "$BOARDS/c" -B "$folder" -DFLOAT_ABI="$1" -DTRANSOM_TARGET="$target" \
        -DTRANSOM_CARGO_DIR="$(realpath -m "$BUILT")" "${flags[@]}" >/dev/null
    cmake --build "$folder" >/dev/null
    for image in empty plain services; do cp "$folder/$image" "$WORK/an386-c-$image"; done
    cp "$folder/transom/libtransom.a" "$WORK"
}

# forbid_panics FILE: in $WORK.
forbid_panics() {
    local symbols
    need_packages binutils-arm-none-eabi
    symbols=$(arm-none-eabi-nm -C "$WORK/$1")
    if grep -E 'panic|begin_unwind|core(::|\.\.)fmt' <<<"$symbols"; then
        fail "$1 holds panic or formatting code"
    fi
}

build_host() {
    need_program transom-demo-host
}

build_decoder() {
    cargo build --quiet --locked --manifest-path "$BOARDS/log/Cargo.toml"
}

host() {
    "${CARGO_TARGET_DIR:-target}/debug/transom-demo-host" "$@"
}

# address SIZE: the host's name for the window.
address() {
    echo "window:$MEMORY,offset=$WINDOW,size=$1,bell=$WORK/bell"
}

# Memory holds garbage at power-on.
power_on() {
    head -c 16M /dev/urandom >"$MEMORY"
}

power_off() {
    [ "${#emulators[@]}" = 0 ] || { kill "${emulators[@]}" || true; wait "${emulators[@]}" || true; }
    emulators=()
    rm -f "$WORK/bell" "$WORK"/*.monitor
}

# await DESCRIPTION COMMAND...
await() {
    local until=$((SECONDS + 60))
    until "${@:2}"; do
        [ "$SECONDS" -lt "$until" ] || fail "gave up waiting for $1: $(cat "$WORK"/*.errors)"
        sleep 0.05
    done
}

# boot BOARD IMAGE [QEMU-OPTION...]: the first board to boot owns the doorbell's socket.
boot() {
    local name=$WORK/$1-$2 machine bell=,server=on,wait=off
    machine=(qemu-system-arm -M "mps2-$1,memory-backend=memory")
    [ "$1" != riscv32 ] || machine=(qemu-system-riscv32 -M "virt,memory-backend=memory" -m 16M -bios none)
    [ ! -S "$WORK/bell" ] || bell=
    "${machine[@]}" -kernel "$name" -display none -nic none \
        -object "memory-backend-file,id=memory,size=16M,mem-path=$MEMORY,share=on" \
        -chardev "socket,id=bell,path=$WORK/bell$bell" -serial chardev:bell "${@:3}" \
        -monitor "unix:$name.monitor,server=on,wait=off" \
        -semihosting-config enable=on,target=native </dev/null >"$name.log" 2>"$name.errors" &
    emulators+=($!)
    await QEMU test -S "$WORK/bell" -a -S "$name.monitor"
}

# log BOARD IMAGE: prints what it has logged so far.
log() {
    "$BUILT/debug/transom-demo-log" "$WORK/$1-$2" "$WORK/$1-$2.log"
}

# logged BOARD IMAGE PATTERN
logged() {
    grep -E -q -e "$3" <<<"$(log "$1" "$2")"
}

# expect BOARD IMAGE PATTERN...: each must come to be in the log.
expect() {
    local pattern
    for pattern in "${@:3}"; do
        await "'$pattern' in the log of $1" logged "$1" "$2" "$pattern"
    done
}
