# shellcheck shell=bash
# What the provider's tests and benchmark share. They source this from the top of the checkout.
. tests/tools.sh

# shellcheck disable=SC2034 # For the scripts that source this.
CFLAGS=(-std=gnu11 -O2 -Wall -Wextra -Werror)
# conda-forge's MPICH, which brings libfabric 2.
MPICH=$TOOLS/mpich

has_mpich() {
    [ -x "$MPICH/bin/mpiexec" ]
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

need_packages libfabric-dev
has_mpich || from_conda "$MPICH" 'mpich=5' 'libfabric>=2' || [ $? = "$LEFT_OUT" ]
os-linux/ofi/install "$scratch/provider"
export FI_PROVIDER_PATH=$scratch/provider

# Runs a program that was built for Debian's libfabric with conda-forge's.
with_libfabric_2() {
    LD_LIBRARY_PATH=$MPICH/lib "$@"
}
