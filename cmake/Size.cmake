# What keeps a stripped Release build of libcotan under 3 MB. More than half of that is the tuned
# kernels, whose loops are not optimised any less.

# For code that runs at each call, and for code that runs when a program is compiled. Loops over
# elements must get neither: some are more than twice as slow at -O2.
set(cotan_lean $<$<CONFIG:Release>:-O2>)
set(cotan_small $<$<CONFIG:Release>:-Os>)

# Nothing may unwind through the library. With -g, debuggers and profilers still get its frames.
set(cotan_no_unwinding "$<$<CONFIG:Release>:-fno-asynchronous-unwind-tables;-fno-unwind-tables>")

# cotan_optimise(FLAG PATTERN...): for the sources that match, without their .c.
function(cotan_optimise flag)
  list(TRANSFORM ARGN APPEND .c)
  file(GLOB sources ${ARGN})
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS ${flag})
endfunction()

# cotan_link_small(TARGET): drops what only the tests call, and packs the relocations where both the
# linker and the C library can.
function(cotan_link_small target)
  target_link_options(${target} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--gc-sections>)
  include(CheckCSourceCompiles)
  set(option LINKER:-z,pack-relative-relocs)
  set(CMAKE_REQUIRED_LINK_OPTIONS ${option} LINKER:--fatal-warnings)
  check_c_source_compiles([[
    #include <features.h>
    _Static_assert(__GLIBC_PREREQ(2, 36), "");
    int main(void) { return 0; }]] COTAN_PACKS_RELOCATIONS)
  if(COTAN_PACKS_RELOCATIONS)
    target_link_options(${target} PRIVATE ${option})
  endif()
endfunction()
