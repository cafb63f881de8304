# The programs that tests/mpi/*.py start. MPIs differ in their binary interface, so each has a folder
# with its own libcotan-mpi and programs. Only the target mpi_tests builds them.
add_custom_target(mpi_tests)
find_package(PkgConfig QUIET)

# add_mpi_tests(NAME PACKAGE): for the MPI that pkg-config knows as PACKAGE.
function(add_mpi_tests name package)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${package})
  if(NOT ${name}_FOUND)
    return()
  endif()
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_mpi_library(cotan_${name} PkgConfig::${name})
  set_target_properties(cotan_${name} PROPERTIES EXCLUDE_FROM_ALL ON)

  foreach(program transfers faults)
    add_executable(${name}_${program} EXCLUDE_FROM_ALL ${program}.c job.c)
    set_target_properties(${name}_${program} PROPERTIES OUTPUT_NAME ${program})
    target_link_libraries(${name}_${program} PRIVATE cotan_${name} cotan_internal)
    add_dependencies(mpi_tests ${name}_${program})
  endforeach()
endfunction()

if(PKG_CONFIG_FOUND)
  add_mpi_tests(openmpi ompi-c)
  add_mpi_tests(mpich mpich)
endif()
