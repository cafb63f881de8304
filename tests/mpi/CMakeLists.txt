# The programs that tests/mpi/*.py start. MPIs differ in their binary interface, so each has a folder
# with its own libcotan-mpi and programs. Only the target mpi_tests builds them.
add_custom_target(mpi_tests)
find_package(PkgConfig QUIET)

# add_mpi_program(MPI FILE SOURCE...): a program that is named for its FILE.
function(add_mpi_program mpi file)
  get_filename_component(program ${file} NAME_WE)
  set(target ${mpi}_${program})
  add_executable(${target} EXCLUDE_FROM_ALL ${file} ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${program})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${target} PRIVATE cotan_${mpi} cotan_io cotan_internal)
  add_dependencies(mpi_tests ${target})
endfunction()

# add_closure_programs(MPI): the Fortran example and its test. Only an MPI's compiler wrapper knows
# where its Fortran modules are.
function(add_closure_programs mpi)
  execute_process(COMMAND mpifort.${mpi} -show OUTPUT_VARIABLE command ERROR_QUIET)
  string(REGEX MATCHALL " -I[^ \n]+" includes "${command}")
  string(REGEX MATCHALL " -[Ll][^ \n]+" libraries "${command}")
  list(TRANSFORM includes REPLACE "^ -I" "")
  list(TRANSFORM libraries STRIP)

  set(example ${PROJECT_SOURCE_DIR}/examples/closure)
  set(CMAKE_Fortran_MODULE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${mpi})
  add_library(${mpi}_burgers STATIC EXCLUDE_FROM_ALL ${example}/burgers.f90)
  target_include_directories(${mpi}_burgers PUBLIC ${includes})
  target_link_libraries(${mpi}_burgers PUBLIC cotan_fortran cotan_${mpi} ${libraries}
    cotan_fortran_traps)
  foreach(file ${example}/learn_closure.f90 closure.f90)
    get_filename_component(program ${file} NAME_WE)
    add_executable(${mpi}_${program} EXCLUDE_FROM_ALL ${file})
    set_target_properties(${mpi}_${program} PROPERTIES OUTPUT_NAME ${program})
    target_link_libraries(${mpi}_${program} PRIVATE ${mpi}_burgers)
    add_dependencies(mpi_tests ${mpi}_${program})
  endforeach()
endfunction()

# add_mpi_tests(NAME PACKAGE): for the MPI that pkg-config knows as PACKAGE.
function(add_mpi_tests name package)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${package})
  if(NOT ${name}_FOUND)
    return()
  endif()
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
  cotan_add_mpi_library(cotan_${name} PkgConfig::${name})
  set_target_properties(cotan_${name} PROPERTIES EXCLUDE_FROM_ALL ON)

  add_mpi_program(${name} transfers.c job.c)
  add_mpi_program(${name} faults.c job.c)
  add_mpi_program(${name} matching.c job.c ../support/parallel_models.c)
  add_mpi_program(${name} resuming.c job.c ../support/parallel_models.c)
  add_mpi_program(${name} resuming_table.c job.c)
  add_mpi_program(${name} ${PROJECT_SOURCE_DIR}/examples/train_parallel.c)
  if(TARGET cotan_fortran)
    add_closure_programs(${name})
  endif()
endfunction()

if(PKG_CONFIG_FOUND)
  add_mpi_tests(openmpi ompi-c)
  add_mpi_tests(mpich mpich)
endif()
