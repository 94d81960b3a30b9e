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

need_packages libfabric-dev iproute2
has_mpich || from_conda "$MPICH" 'mpich=5' 'libfabric>=2' || [ $? = "$LEFT_OUT" ]
os-linux/ofi/install "$scratch/provider"
export FI_PROVIDER_PATH=$scratch/provider FI_TRANSOM_FOLDER=$scratch

# The launchers of MPI programs, with all their messages through the provider.
# shellcheck disable=SC2034
OPEN_MPI_RUN=(mpirun.openmpi --allow-run-as-root --oversubscribe --mca pml cm --mca mtl ofi
    --mca mtl_ofi_provider_include transom --mca btl 'self,ofi' --mca btl_ofi_provider_include transom
    --mca osc rdma)
# shellcheck disable=SC2034
MPICH_RUN=(env FI_PROVIDER=transom MPIR_CVAR_CH4_NETMOD=ofi MPIR_CVAR_NOLOCAL=1 "$MPICH/bin/mpiexec")

# cc_for FOLDER SOURCE PROGRAM: builds an MPI program for the conda-forge MPI in that folder.
cc_for() {
    cc "${CFLAGS[@]}" -I "$1/include" "$2" -L "$1/lib" -lmpi -Wl,-rpath,"$1/lib" \
        -Wl,--allow-shlib-undefined -o "$3"
}

has_namespaces() {
    os-linux/ofi/tests/namespaces true 2>/dev/null
}

# Runs the provider's tests with all their traffic through libfabric's tcp, on a loopback of their own.
over_tcp() {
    FI_TRANSOM_NETWORK=tcp unshare --map-root-user "$@"
}

# Runs a program that was built for Debian's libfabric with conda-forge's.
with_libfabric_2() {
    LD_LIBRARY_PATH=$MPICH/lib "$@"
}
