add_executable(fit_line fit_line.c)
target_link_libraries(fit_line PRIVATE cotan)

add_executable(fit_ode fit_ode.c)
target_link_libraries(fit_ode PRIVATE cotan)

add_executable(burgers burgers.c)
target_link_libraries(burgers PRIVATE cotan m)

add_executable(char_gpt char_gpt.c)
target_link_libraries(char_gpt PRIVATE cotan m)

if(COTAN_IO)
  add_executable(fashion_mnist fashion_mnist.c)
  target_link_libraries(fashion_mnist PRIVATE cotan_io)

  add_executable(recommender recommender.c)
  target_link_libraries(recommender PRIVATE cotan_io m)
endif()

if(COTAN_IO AND TARGET cotan_mpi)
  add_executable(train_parallel train_parallel.c)
  target_link_libraries(train_parallel PRIVATE cotan_io cotan_mpi)
endif()

if(TARGET cotan_fortran AND TARGET cotan_mpi)
  find_package(MPI QUIET COMPONENTS Fortran)
  if(MPI_Fortran_HAVE_F08_MODULE)
    add_executable(learn_closure closure/burgers.f90 closure/learn_closure.f90)
    target_link_libraries(learn_closure PRIVATE
      cotan_fortran cotan_mpi MPI::MPI_Fortran cotan_fortran_traps)
  endif()
endif()
