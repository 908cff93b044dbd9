# shellcheck shell=bash
# Sourced by arm64.sh and release.sh. Each function installs the oldest supported Rust and a C
# compiler for ARM64, and makes cargo and qemu use them.
# shellcheck source=scripts/needs.sh
source scripts/needs.sh

readonly rust=1.94.0 glibc=2.28
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target/cross}

can_use_conda() {
    [[ $(uname -sm) == "Linux x86_64" ]] && has micromamba
}

# From conda-forge, for x86-64 too. What they link runs on an old glibc, as a release must.
use_conda_toolchain() {
    local arch libgcc toolchain=$CARGO_TARGET_DIR/toolchain-$rust-$glibc
    if [[ ! -e $toolchain/complete ]]; then
        can_use_conda || cannot_run "the compilers for glibc $glibc need x86-64 Linux and micromamba"
        micromamba create --quiet --yes --prefix "$toolchain" --channel conda-forge \
            "rust=$rust" "rust-std-aarch64-unknown-linux-gnu=$rust" \
            gcc_impl_linux-64=14 gcc_impl_linux-aarch64=14 \
            "sysroot_linux-64=$glibc" "sysroot_linux-aarch64=$glibc" >&2
        touch "$toolchain/complete"
    fi
    export PATH=$toolchain/bin:$PATH
    for arch in x86_64 aarch64; do use_compiler "$arch" "$arch-conda-linux-gnu"; done
    libgcc=$(dirname "$(aarch64-conda-linux-gnu-gcc -print-file-name=libgcc_s.so.1)")
    export QEMU_LD_PREFIX=$toolchain/aarch64-conda-linux-gnu/sysroot
    export QEMU_SET_ENV=LD_LIBRARY_PATH=$libgcc
}

# From rustup and Debian. What they link needs this machine's glibc, which is enough for a test.
use_debian_toolchain() {
    local needed="Rust $rust for ARM64"
    has rustup || cannot_run "$needed comes from rustup or micromamba, and there is neither"
    rustup toolchain install "$rust" --profile minimal --no-self-update \
        --target aarch64-unknown-linux-gnu >&2 ||
        cannot_run "rustup could not install $needed, and there is no micromamba"
    [[ $(uname -m) == aarch64 ]] || apt_install gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    export RUSTUP_TOOLCHAIN=$rust QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
    use_compiler aarch64 aarch64-linux-gnu
}

use_compiler() {
    local arch=$1 prefix=$2
    export "CC_${arch}_unknown_linux_gnu=$prefix-gcc" "AR_${arch}_unknown_linux_gnu=$prefix-ar"
    export "CARGO_TARGET_${arch^^}_UNKNOWN_LINUX_GNU_LINKER=$prefix-gcc"
}
