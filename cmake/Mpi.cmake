# add_mpi_library(NAME MPI): libcotan-mpi, built on the MPI of that imported target.
function(add_mpi_library name mpi)
  find_package(Threads REQUIRED)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/mpi/*.c)
  add_library(${name} SHARED ${sources})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME cotan-mpi)
  target_link_libraries(${name} PUBLIC cotan ${mpi} PRIVATE Threads::Threads)
  # MPI_Finalize calls into it, even after a dlclose.
  target_link_options(${name} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-z,nodelete>)
endfunction()
