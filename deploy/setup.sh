# shellcheck shell=bash
# Installs and builds what deploy/quickstart and tests/run lack. Source it from the repository's root.

export PATH=$PATH:/usr/sbin:/sbin
venv=$PWD/build/venv

say() { printf '==> %s\n' "$*" >&2; }

need_packages() {
    local missing=() package as_root=()
    if ! command -v dpkg-query >/dev/null; then
        say "This is not Debian. Make sure that you have the equivalents of: $*"
        return
    fi
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        as_root=(sudo)
        command -v sudo >/dev/null || { say "As root, run: apt-get install ${missing[*]}"; exit 1; }
    fi
    say "Installing Debian packages: ${missing[*]}"
    "${as_root[@]}" apt-get -qq update
    quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${missing[@]}"
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || { printf '%s\n' "$output" >&2; return 1; }
}

need_build_tools() {
    need_packages gcc libc6-dev cmake ninja-build pkg-config \
        libuv1-dev liblz4-dev libzstd-dev libinih-dev libxxhash-dev libnanopb-dev libibverbs-dev librdmacm-dev \
        libjansson-dev libmicrohttpd-dev libnftables-dev libssl-dev libnghttp2-dev
}

# Installs a requirements file into build/venv, unless it is there already.
need_python() {
    local stamp=$venv/${1//\//-}.installed
    cmp -s "$1" "$stamp" && return
    need_packages python3-venv
    say "Installing into build/venv: $(grep -v '^#' "$1" | xargs)"
    [[ -x $venv/bin/pip ]] || /usr/bin/python3 -m venv "$venv"
    quietly "$venv/bin/pip" install -r "$1"
    cp "$1" "$stamp"
}

need_mxnet() {
    need_packages iproute2 util-linux mount libquadmath0 libgomp1 dataset-fashion-mnist
    need_python deploy/example/requirements.txt
}

# Uses the CUDA Toolkit if it is installed, and otherwise NVIDIA's Python packages.
need_cuda() {
    need_packages g++
    command -v nvcc >/dev/null && return
    need_python tests/cuda-requirements.txt
    local toolkit=("$venv"/lib/python*/site-packages/nvidia/cu13)
    # CMake and nvcc look for these names.
    ln -sfn lib "${toolkit[0]}/lib64"
    ln -sf libcudart.so.13 "${toolkit[0]}/lib/libcudart.so"
    PATH=${toolkit[0]}/bin:$PATH
}

# configure NAME [cmake option]... prepares build/NAME, by default without the CUDA module.
configure() {
    need_build_tools
    quietly cmake -S . -B "build/$1" -G Ninja -DGRADPACK_GPU=OFF "${@:2}"
}

build() {
    configure "$@"
    say "Building build/$1"
    quietly cmake --build "build/$1"
}
