# Cross-compiles for 64-bit Arm Linux with Debian's toolchain, and runs the tests under qemu-user.
# COTAN_ARM_ROOT is a folder of unpacked arm64 packages, which `./dev test-arm` fills.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES COTAN_ARM_ROOT)

set(CMAKE_FIND_ROOT_PATH ${COTAN_ARM_ROOT} /usr/aarch64-linux-gnu)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES
  ${COTAN_ARM_ROOT}/usr/include/aarch64-linux-gnu ${COTAN_ARM_ROOT}/usr/include)

set(arm_libraries
  ${COTAN_ARM_ROOT}/usr/lib/aarch64-linux-gnu:${COTAN_ARM_ROOT}/lib/aarch64-linux-gnu)
set(CMAKE_EXE_LINKER_FLAGS_INIT -Wl,-rpath-link,${arm_libraries})
set(CMAKE_CROSSCOMPILING_EMULATOR
  qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=${arm_libraries})
