# shellcheck shell=bash
# What the provider's tests and benchmark share. They source this from the top of the checkout.
. tests/tools.sh

# shellcheck disable=SC2034 # For the scripts that source this.
CFLAGS=(-std=gnu11 -O2 -Wall -Wextra -Werror)
# conda-forge's MPICH, which brings libfabric 2.
MPICH=$TOOLS/mpich

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

need_packages libfabric-dev
[ -x "$MPICH/bin/mpiexec" ] ||
    micromamba create -q -y -p "$MPICH" -c conda-forge 'mpich=5' 'libfabric>=2' >&2
os-linux/ofi/install "$scratch/provider"
export FI_PROVIDER_PATH=$scratch/provider

# Runs a program that was built for Debian's libfabric with conda-forge's.
with_libfabric_2() {
    LD_LIBRARY_PATH=$MPICH/lib "$@"
}
