cmake_minimum_required(VERSION 3.21)
project(user C)

find_package(cotan 0.1 REQUIRED COMPONENTS io mpi command)

foreach(kind "" _static)
  add_executable(fit_line${kind} fit_line.c own_names.c)
  target_link_libraries(fit_line${kind} PRIVATE cotan::cotan${kind})
  add_executable(train_parallel${kind} train_parallel.c own_names.c own_mesh.c)
  target_link_libraries(train_parallel${kind} PRIVATE cotan::io${kind} cotan::mpi${kind})
endforeach()

add_custom_target(version ALL COMMAND cotan::command --version)
