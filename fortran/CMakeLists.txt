# The module cotan. Its library is static, since it serves only the compiler that built it.

find_file(COTAN_FORTRAN_BINDING ISO_Fortran_binding.h
  HINTS ${CMAKE_Fortran_IMPLICIT_INCLUDE_DIRECTORIES})
if(NOT COTAN_FORTRAN_BINDING OR
    (CMAKE_Fortran_COMPILER_ID STREQUAL GNU AND CMAKE_Fortran_COMPILER_VERSION VERSION_LESS 12))
  message(STATUS "The Fortran module is left out, since it needs Fortran 2018, as in gfortran 12")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.f90 generated/*.f90)
add_library(cotan_fortran STATIC ${sources} glue.c)
set_target_properties(cotan_fortran PROPERTIES
  OUTPUT_NAME cotan-fortran
  ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  Fortran_MODULE_DIRECTORY ${PROJECT_BINARY_DIR}/modules)
target_include_directories(cotan_fortran INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/modules>)
target_link_libraries(cotan_fortran PUBLIC cotan)
cotan_publish(cotan_fortran fortran)

# The layout of a descriptor is the Fortran compiler's own. Its folder has other headers too, which
# the C compiler must not see.
configure_file(${COTAN_FORTRAN_BINDING} descriptors/ISO_Fortran_binding.h COPYONLY)
target_include_directories(cotan_fortran SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/descriptors)

# For the example and the tests, which run with traps on, as many solvers do.
add_library(cotan_fortran_traps INTERFACE)
target_compile_options(cotan_fortran_traps INTERFACE
  "$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:-ffpe-trap=invalid,zero,overflow>")
