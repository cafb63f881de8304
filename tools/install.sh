# shellcheck shell=bash
# Installs what ./dev needs. Each need_* function does nothing when all of it is already there.

say() { printf 'dev: %s\n' "$*" >&2; }

die() {
    say "$@"
    exit 1
}

have_command() { command -v "$1" >/dev/null; }

# A program counts wherever it came from. For a library, only dpkg can tell.
have_package() {
    case $1 in
    gcc | g++ | cmake | clang | clang-format | clang-tidy | python3 | shellcheck)
        have_command "$1"
        ;;
    ninja-build) have_command ninja ;;
    qemu-user) have_command qemu-aarch64 ;;
    python3-venv) python3 -c 'import ensurepip' 2>/dev/null ;;
    *) [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed* ]] ;;
    esac
}

# need_packages PACKAGE...
need_packages() {
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    for package in "$@"; do
        have_package "$package" || [[ " ${missing[*]} " == *" $package "* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    if ! have_command apt-get; then
        say "there is no apt-get here. If the next step fails, install your system's equivalents of"
        say "these Debian packages: ${missing[*]}"
        return 0
    fi
    if ((EUID != 0)); then
        have_command sudo || die "there is no sudo here; as root, run: apt-get install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi
    say "installing Debian packages: ${missing[*]}"
    # One unreachable source fails the update, though the others may have all that we need.
    "${apt[@]}" update || true
    "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null ||
        die "could not install: ${missing[*]}"
}

# need_foreign_packages FOLDER ARCHITECTURE PACKAGE...
# Unpacks another architecture's packages into FOLDER. apt gets a state of its own there, so this
# needs no root and leaves the machine's list of architectures alone.
need_foreign_packages() {
    local folder=$1 architecture=$2 state=$1/apt file
    shift 2
    [[ $(cat "$folder/packages" 2>/dev/null) != "$*" ]] || return 0
    have_command apt-get || die "unpack these $architecture Debian packages into $folder: $*"

    say "unpacking $architecture packages into $folder: $*"
    rm -rf "$folder"
    mkdir -p "$state/lists/partial"
    local apt=(apt-get -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
        -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state" -o Dir::State::Status=/dev/null
        -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update || true
    (cd "$state" && "${apt[@]}" download "$@") || die "could not download for $architecture: $*"
    for file in "$state"/*.deb; do dpkg-deb --extract "$file" "$folder"; done
    rm -rf "$state"

    # An absolute link would lead out of the folder.
    find "$folder" -lname '/*' | while read -r file; do
        ln -sfr "$folder$(readlink "$file")" "$file"
    done
    echo "$*" >"$folder/packages"
}

# pip_install FOLDER REQUIREMENTS: the copy of REQUIREMENTS marks an install that finished.
pip_install() {
    say "installing into $1: $(grep -v '^#' "$2" | xargs)"
    PIP_ROOT_USER_ACTION=ignore "$1/bin/python" -m pip install --quiet --requirement "$2" ||
        die "could not install from $2"
    cp "$2" "$1/requirements.txt"
}

is_installed() { cmp -s "$2" "$1/requirements.txt" && "$1/bin/python" -c '' 2>/dev/null; }

# need_venv FOLDER REQUIREMENTS
need_venv() {
    is_installed "$1" "$2" && return 0
    python3 -m venv --clear "$1"
    pip_install "$1" "$2"
}

# need_conda FOLDER PACKAGE...: from conda-forge. It fails if there is no micromamba.
need_conda() {
    local folder=$1
    shift
    [[ $(cat "$folder/packages" 2>/dev/null) != "$*" ]] || return 0
    have_command micromamba || return 1
    say "installing into $folder, from conda-forge: $*"
    rm -rf "$folder"
    micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
        "$@" && echo "$*" >"$folder/packages"
}

# need_peers FOLDER REQUIREMENTS
# For requirements with PyTorch. Its CPU build is on conda-forge; PyPI's wheel for x86-64 brings
# gigabytes of CUDA, so it is only the fallback.
need_peers() {
    local folder=$1 requirements=$2 torch
    is_installed "$folder" "$requirements" && return 0
    torch=$(sed -n 's/^torch==//p' "$requirements")
    rm -rf "$folder"
    need_conda "$folder" python=3.12 pip numpy "pytorch-cpu=$torch" &&
        pip_install "$folder" "$requirements" && return 0
    say "PyTorch comes from PyPI, with several GB of CUDA libraries that nothing here uses."
    say "With micromamba on the PATH, it would be the much smaller CPU build from conda-forge."
    need_packages python3-venv python3-dev
    need_venv "$folder" "$requirements"
}
