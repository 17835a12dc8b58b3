#!/usr/bin/env bash
# Finds what the build needs, and fetches what is missing into DIR without changing the system.
# Prints make variables for it.
#
# usage: deps.sh DIR build|test|pytest|lint|prometheus|sysroot|wheel|cupti-VERSION
#        deps.sh DIR pip|conda SUBDIRECTORY PACKAGE...
# FETCH=all fetches everything, even what this machine has.
set -euo pipefail
shopt -s inherit_errexit

dir=$1
read -ra cc <<<"${CC:-cc}"
python=${PYTHON:-python3}
mkdir -p "$dir"

say() { echo "deps: $*" >&2; }
die() { say "$@"; exit 1; }

# Unpacks a package from the system's apt sources, with package lists of our own.
fetch_debian() {
    local package=$1 apt
    command -v apt-get >/dev/null ||
        die "Debian's $package is missing, and there is no apt-get to fetch it;" \
            "docs/install.md names the packages for other systems"

    apt=$(realpath "$dir")/apt
    mkdir -p "$apt/lists/partial" "$apt/cache" "$apt/packages"
    local options=(-qq -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt/cache"
        -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)")

    say "fetching $package"
    if [ ! -e "$apt/updated" ]; then
        apt-get "${options[@]}" update >&2 || die "cannot list packages; install $package"
        touch "$apt/updated"
    fi
    (cd "$apt/packages" && apt-get "${options[@]}" download "$package" >&2) ||
        die "cannot fetch $package; install it"
    dpkg-deb -x "$apt/packages/${package}_"*.deb "$dir/debian"
}

# Debian's Python comes without pip, which also runs straight from its wheel.
pip() {
    local wheels=$dir/debian/usr/share/python-wheels
    if "$python" -c "import pip" 2>/dev/null; then
        "$python" -m pip "$@"
    else
        [ -d "$wheels" ] || fetch_debian python3-pip-whl
        "$python" "$(echo "$wheels"/pip-*.whl)/pip" "$@"
    fi
}

fetch_python() {
    local target=$1
    shift
    command -v "$python" >/dev/null || die "fetching $* needs $python; install it, or set PYTHON"
    say "fetching $*"
    PIP_ROOT_USER_ACTION=ignore pip install --quiet --disable-pip-version-check \
        --upgrade --target "$target" "$@" >&2 || die "cannot fetch $*; check pip's access to PyPI"
}

fetch_conda() {
    local target=$1 conda
    shift
    conda=$(command -v micromamba || command -v mamba || command -v conda) ||
        die "fetching $* needs micromamba, mamba or conda"

    say "fetching $*"
    rm -rf "$target"
    "$conda" create --quiet --yes --prefix "$(realpath -m "$target")" --override-channels \
        --channel conda-forge "$@" >&2 || { rm -rf "$target" && die "cannot fetch $*"; }
}

use_system() { [ "${FETCH:-}" != all ]; }

system_file() {
    local found
    found=$("${cc[@]}" -print-file-name="$1")
    [ -e "$found" ] && echo "$found"
}

system_header() {
    echo "#include <$1>" | "${cc[@]}" -M -x c - 2>/dev/null | grep -o "[^ ]*/$1"
}

# library HEADER FILE PACKAGE... prints the file's path.
# Systems without apt seldom package static libraries, so there the shared one will do.
library() {
    local header=$1 file=$2 package
    shift 2
    if use_system && system_header "$header" >/dev/null; then
        if system_file "$file"; then
            return
        fi
        if ! command -v apt-get >/dev/null && system_file "${file%.a}.so"; then
            return
        fi
    fi

    if [ ! -e "$dir/debian/usr/include/$header" ]; then
        for package in "$@"; do fetch_debian "$package"; done
    fi
    find "$dir/debian" -name "$file" | head -n 1
}

# Of libiberty, only this object may be linked into a program that is not under the GPL.
demangler() {
    local header archive
    # Red Hat's binutils-devel has the header at the top.
    if use_system && header=$(system_header demangle.h) && archive=$(system_file libiberty.a); then
        mkdir -p "$dir/debian/usr/include/libiberty"
        ln -sf "$header" "$dir/debian/usr/include/libiberty/"
    else
        archive=$(library libiberty/demangle.h libiberty.a libiberty-dev)
    fi

    ar p "$archive" cp-demangle.o >"$dir/cp-demangle.o"
    echo "$dir/cp-demangle.o"
}

# define VARIABLE COMMAND... prints an assignment of what the command prints.
define() {
    local value
    value=$("${@:2}")
    echo "$1 := $value"
}

# Whether the toolkit at ROOT has CUDA's and NVTX's headers, and INCLUDE those of a CUPTI from 12.6
# Update 2 on.
has_cuda_headers() {
    local root=$1 include=$2
    [ -n "$root" ] && [ -e "$include/cupti_pmsampling.h" ] &&
        [ -e "$root/include/cuda.h" ] && [ -e "$root/include/nvtx3/nvToolsExt.h" ]
}

# Prints where those headers and their CUPTI are.
cuda() {
    local root include nvcc
    nvcc=$(command -v nvcc || true)
    for root in "${CUDA_HOME:-}" "${CUDA_PATH:-}" "${nvcc%/bin/nvcc}" /usr/local/cuda /opt/cuda; do
        for include in "$root/include" "$root/extras/CUPTI/include"; do
            if use_system && has_cuda_headers "$root" "$include"; then
                echo "CUDA_INCLUDES := -isystem $root/include -isystem $include"
                echo "CUPTI_LIBRARY := $(find -L "${include%/include}"/lib* -maxdepth 1 \
                    -name 'libcupti.so.1[0-9]' | sort | tail -n 1)"
                return
            fi
        done
    done

    root=$dir/cuda/nvidia/cu13
    [ -e "$root/include/cupti_pmsampling.h" ] ||
        fetch_python "$dir/cuda" --no-deps 'nvidia-cuda-cupti==13.0.*' \
            'nvidia-cuda-runtime==13.0.*' 'nvidia-cuda-crt==13.0.*' 'nvidia-nvtx==13.0.*'
    echo "CUDA_INCLUDES := -isystem $root/include"
    echo "CUPTI_LIBRARY := $root/lib/libcupti.so.13"
}

# cupti VERSION unpacks that wheel's headers and libraries as DIR/cupti-VERSION/{include,lib}.
cupti() {
    local target=$dir/cupti-$1 package=nvidia-cuda-cupti
    [ -e "$target/lib" ] && return
    if [[ $1 == 12.* ]]; then
        package+=-cu12
    fi

    fetch_python "$target/wheel" --no-deps "$package==$1"
    mv "$target"/wheel/nvidia/*/{include,lib} "$target"
    rm -r "$target/wheel"
}

# RHEL 8's glibc, the oldest of any system that CUDA 12.6 supports.
sysroot() {
    local platform=linux-64
    [ -e "$dir/sysroot/usr/include" ] && return
    [ "$(uname -m)" = x86_64 ] || platform=linux-$(uname -m)
    (fetch_conda "$dir/conda" "sysroot_$platform=2.28") ||
        die "with SYSROOT=/ the release is built against this machine's glibc instead"
    ln -sfnr "$dir"/conda/*-linux-gnu/sysroot "$dir/sysroot"
}

need_pytest() {
    [ -e "$dir/python/pytest" ] && return
    if use_system && "$python" -c "import pytest" 2>/dev/null; then
        return
    fi
    fetch_python "$dir/python" pytest
}

# The fake asks a real CUPTI about metrics, which from 13.2 on needs a driver for that.
need_cupti_without_driver() {
    local found
    found=$(cuda | sed -n 's/^CUPTI_LIBRARY := //p')
    if [ -z "$found" ] || grep -q cuptiProfilerHostGetSinglePassSets "$found"; then
        cupti 13.0.85
        echo "CUPTI_LIBRARY := $dir/cupti-13.0.85/lib/libcupti.so.13"
    fi
}

# Python's nvtx package sent plain strings until 0.2.10, and sends registered ones since.
need_nvtx_packages() {
    [ -e "$dir/nvtx-new/nvtx" ] || fetch_python "$dir/nvtx-new" --only-binary :all: nvtx

    # The old one has no wheel from Python 3.12 on, where its test is skipped.
    [ -e "$dir/nvtx-old/nvtx" ] && return
    if "$python" -c "import sys; sys.exit(sys.version_info >= (3, 12))"; then
        fetch_python "$dir/nvtx-old" --only-binary :all: nvtx==0.2.8
    fi
}

# From Debian 13 on, promtool is a package of its own.
need_prometheus() {
    fetch_debian prometheus
    [ -e "$dir/debian/usr/bin/promtool" ] || fetch_debian promtool
}

case $2 in
build)
    define YAML_LIBRARY library yaml.h libyaml.a libyaml-dev
    define IBERTY_LIBRARY demangler
    define PCRE2_LIBRARY library pcre2.h libpcre2-8.a libpcre2-dev
    define SQLITE_LIBRARY library sqlite3.h libsqlite3.a libsqlite3-dev
    define ZLIB_LIBRARY library zlib.h libz.a zlib1g-dev
    define ZSTD_LIBRARY library zstd.h libzstd.a libzstd-dev
    define ELF_LIBRARY library libelf.h libelf.a libelf-dev
    define DW_LIBRARY library elfutils/libdw.h libdw.a libdw-dev
    define CURSES_LIBRARY library curses.h libncursesw.a libncurses-dev
    define TINFO_LIBRARY library curses.h libtinfo.a libncurses-dev
    define EVENT_LIBRARY library event2/http.h libevent.a libevent-dev
    echo "FETCHED_INCLUDES := -isystem $dir/debian/usr/include"
    cuda
    ;;
test)
    define CMOCKA_LIBRARY library cmocka.h libcmocka.so libcmocka-dev libcmocka0
    need_cupti_without_driver
    [ -e "$dir/python/xdist" ] || fetch_python "$dir/python" pytest-xdist==3.9.0 # and pytest
    need_nvtx_packages
    ;;
pytest) need_pytest ;;
lint)
    # The formatter's version is fixed, since its output differs from one to the next.
    [ -e "$dir/lint/bin/clang-tidy" ] ||
        fetch_python "$dir/lint" clang-format==18.1.8 clang-tidy==18.1.8 ruff==0.14.0 mypy==1.18.2
    ;;
prometheus) [ -e "$dir/debian/usr/bin/promtool" ] || need_prometheus ;;
sysroot) sysroot ;;
wheel) [ -e "$dir/wheel/hatchling" ] || fetch_python "$dir/wheel" 'hatchling>=1.27,<2' ;;
cupti-*) cupti "${2#cupti-}" ;;
pip) fetch_python "$dir/$3" --no-compile "${@:4}" ;; # the tests import little of these
conda) fetch_conda "$dir/$3" "${@:4}" ;;
*) die "there is nothing named '$2' to fetch" ;;
esac
