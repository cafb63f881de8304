# Products on x86's bf16 instructions. They add to the f32 kernels of a level with 16 lanes.

function(cotan_add_bf16 level)
  string(TOUPPER ${level} upper)
  set(variant cotan_${level}_bf16)
  add_library(${variant} OBJECT matmul.c strips.c tiles.c vectors.c)
  target_compile_definitions(${variant} PRIVATE LEVEL=${level} LEVEL_${upper} REAL_BITS=32)
  target_compile_options(${variant} PRIVATE ${ARGN})
  target_link_libraries(${variant} PRIVATE cotan_kernel_settings)
  target_sources(cotan_kernels PRIVATE $<TARGET_OBJECTS:${variant}>)
endfunction()

if(avx512_flags)
  include(CheckCSourceCompiles)
  set(CMAKE_REQUIRED_FLAGS -mavx512bf16)
  check_c_source_compiles([[int main(void) { __asm__("tdpbf16ps %tmm2, %tmm1, %tmm0"); }]]
    COTAN_BUILDS_BF16)
endif()
if(COTAN_BUILDS_BF16)
  cotan_add_bf16(avx512 ${avx512_flags} -mavx512bf16)
  target_sources(cotan_kernels PRIVATE detect.c)
  # It needs `syscall`.
  set_source_files_properties(detect.c TARGET_DIRECTORY cotan_kernels
    PROPERTIES COMPILE_DEFINITIONS _DEFAULT_SOURCE)
  target_compile_definitions(cotan_kernels PRIVATE HAVE_BF16)
endif()

# The tests run the same sources on a model of the instructions.
if(COTAN_TESTS AND NOT COTAN_FUZZ)
  cotan_add_bf16(wide -O2 -Wno-psabi)
endif()
