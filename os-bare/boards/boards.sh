# shellcheck shell=bash
# Builds firmware and boots it in QEMU. The scripts beside this file source it from the top of the
# checkout, and get a directory $WORK with the boards' memory in it.
. tests/tools.sh
need_qemu qemu-system-{arm,aarch64,riscv32,riscv64}

BOARDS=os-bare/boards
BUILT=${CARGO_TARGET_DIR:-$BOARDS/target}
PROGRAMS=${CARGO_TARGET_DIR:-target}/debug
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
        r5) echo armv7r-none-eabihf ;;
        aarch64) echo aarch64-unknown-none ;;
        riscv32) echo riscv32imac-unknown-none-elf ;;
        riscv64) echo riscv64imac-unknown-none-elf ;;
        *) fail "there is no board '$1': try an385, an386, an521, r5, aarch64, riscv32 or riscv64" ;;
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

# with_library TARGET COMMAND...: gives the command the settings with which CMake builds the C library.
with_library() {
    local flags=("-DTRANSOM_CARGO_DIR=$(realpath -m "$BUILT")")
    need_packages cmake make gcc-arm-none-eabi libnewlib-arm-none-eabi
    need_target "$1" || { flags+=(-DTRANSOM_CARGO_FLAGS=-Zbuild-std=core); local -x RUSTC_BOOTSTRAP=1; }
    # Cargo puts each set of services under the same name, and steps run side by side.
    mkdir -p "$BUILT"
    { flock 8 && "${@:2}" "${flags[@]}"; } 8>"$BUILT/c.lock"
}

# bundle TARGET FOLDER [SETTING...]
bundle() {
    with_library "$1" os-bare/c/bundle "$@"
}

cmake_build() {
    cmake -B "$@" >/dev/null
    cmake --build "$1" >/dev/null
}

# build_c soft|hard [SETTING...]: makes $WORK/an386-c-IMAGE for each image in C, and $WORK/libtransom.a.
build_c() {
    local target=thumbv7em-none-eabi folder=$WORK/c-$1 image
    [ "$1" = soft ] || target+=hf
    with_library "$target" cmake_build "$folder" -S "$BOARDS/c" -DFLOAT_ABI="$1" -DTRANSOM_TARGET="$target" "${@:2}"
    for image in empty plain tagged services; do
        [ ! -e "$BOARDS/c/$image.c" ] || cp "$folder/$image" "$WORK/an386-c-$image"
    done
    cp "$folder/transom/libtransom.a" "$WORK"
}

# forbid_panics FILE: in $WORK.
forbid_panics() {
    local symbols
    symbols=$(nm -C "$WORK/$1")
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
    "$PROGRAMS/transom-demo-host" "$@"
}

# share SIZE: shows the firmware's channels in $WORK/sockets.
share() {
    "$PROGRAMS/transom" share "$(address "$1")" "$WORK/sockets" 2>"$WORK/share.errors" &
    emulators+=($!)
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
    if [ "${#emulators[@]}" != 0 ]; then
        kill "${emulators[@]}" || true
        # One that has been stopped ends only once it runs again.
        kill -CONT "${emulators[@]}" 2>/dev/null || true
        wait "${emulators[@]}" || true
    fi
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
    case $1 in
        riscv*) machine=("qemu-system-$1" -M virt -m 16M -bios none) ;;
        aarch64) machine=(qemu-system-aarch64 -M "virt,gic-version=2" -m 16M -cpu cortex-a53) ;;
        r5) machine=(qemu-system-arm -M versatilepb -m 16M -cpu cortex-r5f -audiodev "none,id=none" -global pl041.audiodev=none) ;;
        *) machine=(qemu-system-arm -M "mps2-$1") ;;
    esac
    [ ! -S "$WORK/bell" ] || bell=
    "${machine[@]}" -M memory-backend=memory -kernel "$name" -display none -nic none \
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
