# The tuned kernels: the static library cotan_kernels.
#
# A template is a source written over simd.h, and is compiled once for each level and float type.
# The other sources get no level's flags, so they may run before the CPU has been checked.

set(plain_sources caches.c levels.c)
file(GLOB templates CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(REMOVE_ITEM templates ${plain_sources})

# On x86, GCC leaves independent vectors one after the other unless it is told to mingle them.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  set_source_files_properties(loops.c PROPERTIES
    COMPILE_OPTIONS "-fschedule-insns;-fsched-pressure")
  # It would also write out the tail of each loop in full, at every narrower width.
  set_source_files_properties(mixed_loops.c PROPERTIES
    COMPILE_OPTIONS "--param=vect-epilogues-nomask=0;--param=max-completely-peel-times=4")
endif()

cotan_optimise("${cotan_small}" *_plan)

add_library(cotan_kernel_settings INTERFACE)
target_link_libraries(cotan_kernel_settings INTERFACE cotan_base)
target_compile_options(cotan_kernel_settings INTERFACE ${cotan_no_unwinding})
if(COTAN_SANITIZE)
  target_compile_definitions(cotan_kernel_settings INTERFACE QUICK_BUILD)
endif()

if(COTAN_SLEEF)
  find_path(COTAN_SLEEF_INCLUDE_DIR sleef.h)
  find_library(COTAN_SLEEF_LIBRARY sleef)
  if(COTAN_SLEEF_INCLUDE_DIR AND COTAN_SLEEF_LIBRARY)
    target_compile_definitions(cotan_kernel_settings INTERFACE HAVE_SLEEF)
    target_include_directories(cotan_kernel_settings SYSTEM INTERFACE ${COTAN_SLEEF_INCLUDE_DIR})
    target_link_libraries(cotan_kernel_settings INTERFACE ${COTAN_SLEEF_LIBRARY})
    set(kernel_libraries ${COTAN_SLEEF_LIBRARY} PARENT_SCOPE)
  else()
    message(STATUS "SLEEF was not found, so exp, log and the like will go through libm")
  endif()
endif()

# cotan_add_level(LIBRARY LEVEL FLAG...): puts the templates in LIBRARY, built with simd/LEVEL.h.
function(cotan_add_level library level)
  string(TOUPPER ${level} upper)
  foreach(bits 32 64)
    set(variant cotan_${level}_f${bits})
    add_library(${variant} OBJECT ${templates})
    target_compile_definitions(${variant} PRIVATE LEVEL=${level} LEVEL_${upper} REAL_BITS=${bits})
    target_compile_options(${variant} PRIVATE ${ARGN})
    target_link_libraries(${variant} PRIVATE cotan_kernel_settings)
    target_sources(${library} PRIVATE $<TARGET_OBJECTS:${variant}>)
  endforeach()
  target_compile_definitions(${library} PRIVATE HAVE_${upper})
endfunction()

add_library(cotan_kernels STATIC ${plain_sources})
target_link_libraries(cotan_kernels PUBLIC cotan_base PRIVATE cotan_kernel_settings)

if(COTAN_FUZZ)
  # The fuzzer makes do with the generic level.
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  set(avx512_flags -mavx512f -mavx512vl -mavx512bw -mavx512dq -mfma)
  cotan_add_level(cotan_kernels avx512 ${avx512_flags})
  cotan_add_level(cotan_kernels avx2 -mavx2 -mfma)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  # GCC's early scheduling hoists a tile's loads until its sums no longer fit in the registers.
  cotan_add_level(cotan_kernels neon $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()
# Beside a tuned level, this one serves only old processors.
if(TARGET cotan_avx2_f32 OR TARGET cotan_neon_f32)
  cotan_add_level(cotan_kernels generic ${cotan_small})
else()
  cotan_add_level(cotan_kernels generic)
endif()

# Few machines and no common emulator run AVX-512, so the tests get its geometry in portable code.
if(COTAN_TESTS AND NOT COTAN_FUZZ)
  cotan_add_level(cotan_kernels wide -O1 -Wno-psabi -DQUICK_BUILD)
endif()

add_subdirectory(bf16)
