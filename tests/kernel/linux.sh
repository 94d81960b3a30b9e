# shellcheck shell=bash
# Builds the kernel and fetches a shell for it, both under $TOOLS. It is sourced after tests/tools.sh.

LINUX=$TOOLS/linux
BUSYBOX=$TOOLS/busybox-arm64

kbuild() {
    make -s -C "$LINUX" ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu- "$@"
}

# Takes about seven minutes of one core, and then none until the configuration changes.
need_linux() (
    local wanted=$PWD/tests/kernel/linux.config
    need_packages make bc flex bison xz-utils gcc libc6-dev gcc-aarch64-linux-gnu
    mkdir -p "$TOOLS"
    exec 8>"$LINUX.lock"
    flock 8
    ! cmp -s "$wanted" "$LINUX/built.config" || exit 0
    if [ ! -d "$LINUX" ]; then
        work=$(mktemp -d "$LINUX.XXXXXX")
        cd "$work" || exit
        (take_turn && as_root apt-get update -qq)
        apt-get download -qq linux-source-6.1
        dpkg --fsys-tarfile ./*.deb | tar -xO ./usr/src/linux-source-6.1.tar.xz | tar -xJ
        mv linux-source-6.1 "$LINUX"
        cd "$LINUX" || exit
        rm -rf "$work"
    fi
    cat "$LINUX/kernel/configs/tiny.config" "$wanted" >"$LINUX/wanted.config"
    kbuild KCONFIG_ALLCONFIG=wanted.config allnoconfig 2>/dev/null
    if grep ^CONFIG "$wanted" | grep -vxFf "$LINUX/.config"; then
        echo "the kernel's configuration lacks the lines above" >&2
        exit 1
    fi
    kbuild -j"$(nproc)" Image modules
    cp "$wanted" "$LINUX/built.config"
)

# With lists of its own, apt can fetch for arm64 and leave this system's architectures as they are.
need_busybox() (
    [ ! -x "$BUSYBOX" ] || exit 0
    work=$(mktemp -d)
    cd "$work" || exit
    mkdir -p lists/partial
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
        -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o Dir::State::Status=/dev/null)
    "${apt[@]}" update
    "${apt[@]}" download busybox-static
    dpkg -x ./*.deb root
    mv root/bin/busybox "$BUSYBOX"
    rm -rf "$work"
)
