cmake_minimum_required(VERSION 3.21)
project(user Fortran)

find_package(cotan REQUIRED COMPONENTS fortran)
add_executable(fit_line fit_line.f90)
target_link_libraries(fit_line PRIVATE cotan::fortran)
