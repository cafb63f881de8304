# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with ./dev.
# The suites of ./dev test: what each needs, and how it runs.

readonly QUICK_SUITES=(gcc package docs)
readonly LONGER_SUITES=(asan tsan clang gpu export python torch mpi install)

# Prints the Debian packages that a suite needs besides TEST_PACKAGES. It fails if there is none.
packages_for() {
    case $1 in
    gcc | asan | tsan | gpu) ;;
    clang) echo "${CLANG_PACKAGES[@]}" ;;
    export) echo gcc-arm-none-eabi picolibc-arm-none-eabi qemu-system-arm ;;
    python) echo python3-venv clang-tidy abigail-tools "${MPI_PACKAGES[@]}" ;;
    package | torch) echo python3-venv ;;
    mpi) echo python3-venv "${BOTH_MPI_PACKAGES[@]}" ;;
    docs) echo python3-venv make "${MPI_PACKAGES[@]}" ;;
    install) echo python3-venv make git dpkg-dev file groff-base zsh fish "${MPI_PACKAGES[@]}" ;;
    *) return 1 ;;
    esac
}

# ONNX's node tests are no part of the repository. Without them, test_nodes says so and skips.
find_node_tests() {
    local archive=$root/../shared/onnx-node-tests.tar.xz folder=$root/build-onnx
    [[ -z ${COTAN_NODE_TESTS:-} ]] || return 0
    if [[ ! -d $folder/onnx-node-tests && -f $archive ]]; then
        need_packages xz-utils
        mkdir -p "$folder/new"
        tar -xf "$archive" -C "$folder/new" && mv "$folder/new/onnx-node-tests" "$folder"
    fi
    if [[ -d $folder/onnx-node-tests ]]; then
        export COTAN_NODE_TESTS=$folder/onnx-node-tests
    else
        say "ONNX's node tests are absent, and will be skipped; see docs/onnx.md"
    fi
}

# run_suite SUITE REPORT: writes a JUnit report, or none if the suite does not build.
run_suite() {
    local suite=$1 ctest=(ctest --preset "$1" --parallel "$(nproc)" --output-junit "$2")
    local pytest=(-m pytest --quiet --junit-xml="$2") python=$VENV/bin/python
    say "testing: $suite"
    case $suite in
    gpu | export) build_preset gcc "${suite}_tests" && "${ctest[@]}" ;;
    python)
        build_preset asan cotan_cli tokenize && COTAN=$root/build-asan/cotan \
            "$python" "${pytest[@]}" --numprocesses="$(nproc)" tools bench tests/python
        ;;
    package | torch)
        if [[ $suite == torch ]]; then
            need_peers "$root/build-torch" "$root/tests/torch/requirements.txt"
            python=$root/build-torch/bin/python
        fi
        build_preset gcc cotan_python &&
            PYTHONPATH=$root/build-gcc/python "$python" "${pytest[@]}" "tests/$suite"
        ;;
    install | docs)
        build_preset gcc cotan_installed && PYTHONPATH=$root/tests/install:$root/tests/python \
            "$python" "${pytest[@]}" "tests/$suite"
        ;;
    mpi) build_preset gcc mpi_tests && "$python" "${pytest[@]}" tests/mpi ;;
    *) build_preset "$suite" && "${ctest[@]}" ;;
    esac
}

# Runs every suite, whatever became of the earlier ones, and closes with the counts.
run_suites() {
    local suite reports=() status=0
    mkdir -p build-reports
    find_node_tests
    for suite in "$@"; do
        reports+=("$root/build-reports/$suite.xml")
        rm -f "${reports[-1]}"
        run_suite "$suite" "${reports[-1]}" || status=1
    done
    python3 tools/count_tests.py "${reports[@]}" && return "$status"
}
