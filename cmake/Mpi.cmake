# cotan_add_mpi_library(NAME MPI): libcotan-mpi, built on the MPI of that imported target.
function(cotan_add_mpi_library name mpi)
  find_package(Threads REQUIRED)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/mpi/*.c)
  add_library(${name} SHARED ${sources})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME cotan-mpi)
  target_link_libraries(${name} PUBLIC cotan $<BUILD_INTERFACE:${mpi}> PRIVATE Threads::Threads)
  # MPI_Finalize calls into it, even after a dlclose.
  target_link_options(${name} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-z,nodelete>)
endfunction()

# cotan_publish_mpi(): after find_package(MPI). MPIs differ in their binary interface, so those who
# link the library get the MPI that it was built with, and none that they might find themselves.
function(cotan_publish_mpi)
  cotan_publish_library(cotan_mpi mpi PARTS cotan_mpi
    LIBRARIES ${MPI_C_LIBRARIES} ${CMAKE_THREAD_LIBS_INIT})
  get_target_property(flags cotan_mpi COTAN_LINK_FLAGS)
  set_target_properties(cotan_mpi PROPERTIES COTAN_MPI_HEADERS "${MPI_C_INCLUDE_DIRS}")
  target_link_libraries(cotan_mpi INTERFACE "$<INSTALL_INTERFACE:${flags}>")
  target_include_directories(cotan_mpi INTERFACE "$<INSTALL_INTERFACE:${MPI_C_INCLUDE_DIRS}>")
  if(COTAN_STATIC)
    target_include_directories(cotan_mpi_sealed SYSTEM INTERFACE ${MPI_C_INCLUDE_DIRS})
  endif()
endfunction()
