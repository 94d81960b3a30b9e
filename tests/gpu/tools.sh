# shellcheck shell=bash
# Builds the stand-in for NVIDIA's driver, and has programs find it. Steps source this from the top
# of the checkout.
. tests/tools.sh

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

CFLAGS=(-std=gnu11 -O1 -Wall -Wextra -Werror)
cc "${CFLAGS[@]}" -shared -fPIC -Wl,-soname,libcuda.so.1 tests/gpu/standin.c -o "$scratch/libcuda.so.1"
export LD_LIBRARY_PATH=$scratch${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

# Optimising a second build of these would take longer than their tests.
# shellcheck disable=SC2034 # For the scripts that source this.
UNOPTIMISED=(--config=profile.dev.package.transom-{core,linux,tests}.opt-level=0)
