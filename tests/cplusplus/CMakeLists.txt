# The public headers as C++, where there is a compiler for it.
include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(STATUS "The headers are not tested as C++, since no compiler was found")
  return()
endif()
enable_language(CXX)
set(CMAKE_CXX_EXTENSIONS OFF)
# The linter's checks are chosen for C.
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)

file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*.h)
add_custom_command(OUTPUT every_header.inc
  COMMAND ${CMAKE_COMMAND} "-DHEADERS=${headers}" -P ${CMAKE_CURRENT_SOURCE_DIR}/EveryHeader.cmake
  DEPENDS ${headers} EveryHeader.cmake VERBATIM)
add_custom_target(every_header DEPENDS every_header.inc)

# The oldest standard that the headers take, and one with more keywords.
foreach(standard 11 20)
  set(name test_cplusplus${standard})
  add_executable(${name} test_cplusplus.cpp)
  add_dependencies(${name} every_header)
  set_target_properties(${name} PROPERTIES CXX_STANDARD ${standard})
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PRIVATE cotan $<TARGET_NAME_IF_EXISTS:cotan_mpi>)
  target_compile_definitions(${name} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
