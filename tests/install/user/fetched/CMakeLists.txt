cmake_minimum_required(VERSION 3.21)
project(user VERSION 1 LANGUAGES C)

function(embed_page)
  set(is_ours TRUE PARENT_SCOPE)
endfunction()

# The test takes this file from the manual.
include(fetch.cmake)

add_executable(fit_line fit_line.c own_names.c)
target_link_libraries(fit_line PRIVATE cotan::cotan)
add_executable(fit_line_static fit_line.c own_names.c)
target_link_libraries(fit_line_static PRIVATE cotan::cotan_static)

# Generating checks these names, so they need not be built.
foreach(kind "" _static)
  add_executable(train_parallel${kind} train_parallel.c)
  target_link_libraries(train_parallel${kind} PRIVATE cotan::io${kind} cotan::mpi${kind})
endforeach()

# What is global in CMake, for the test to look through.
function(list_targets folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  file(APPEND ${CMAKE_BINARY_DIR}/targets "${targets};")
  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(inner ${folders})
    list_targets(${inner})
  endforeach()
endfunction()
list_targets(${cotan_SOURCE_DIR})
get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
file(WRITE ${CMAKE_BINARY_DIR}/languages "${languages}")

embed_page()
if(NOT is_ours)
  message(FATAL_ERROR "Cotan has replaced a function of ours")
endif()
