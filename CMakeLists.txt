cmake_minimum_required(VERSION 3.21)
project(cotan VERSION 0.1.0 DESCRIPTION "A differentiable tensor compiler" LANGUAGES C)

option(COTAN_OPENMP "Run on several threads, with OpenMP" ON)
option(COTAN_SLEEF "Use SLEEF's vector maths where it is installed" ON)
option(COTAN_IO "Build libcotan-io, which needs the libraries in cmake/Formats.cmake" ON)
option(COTAN_MPI "Build libcotan-mpi where MPI is installed" ON)
option(COTAN_PROGRAMS "Build the command, the examples and the benchmark" ${PROJECT_IS_TOP_LEVEL})
option(COTAN_TESTS "Build the tests, which need cmocka" OFF)
option(COTAN_WERROR "Treat warnings as errors" OFF)
option(COTAN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(cmake/Settings.cmake)
add_subdirectory(src)

if(COTAN_PROGRAMS)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()

if(COTAN_PROGRAMS AND COTAN_IO)
  # For the Python tests, which also run on builds without the C tests.
  add_executable(tokenize EXCLUDE_FROM_ALL tests/python/tokenize.c)
  target_link_libraries(tokenize PRIVATE cotan_io)
endif()
if(COTAN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
