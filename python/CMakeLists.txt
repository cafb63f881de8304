# The package `cotan`: its extension, with the libraries and the command beside it.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB sources CONFIGURE_DEPENDS extension/*.c)
add_library(cotan_python MODULE ${sources})
target_link_libraries(cotan_python PRIVATE cotan_io Python::Module)
set_target_properties(cotan_python PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX .abi3.so
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/cotan)

if(SKBUILD)
  set(parts cotan cotan_io cotan_cli cotan_python)
  if(TARGET cotan_mpi)
    list(APPEND parts cotan_mpi)
  endif()
  set_target_properties(${parts} PROPERTIES INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${parts} RUNTIME DESTINATION cotan LIBRARY DESTINATION cotan NAMELINK_SKIP)
else()
  # With links to the sources, this folder of the build can go on PYTHONPATH.
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} cotan/*)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/cotan)
  foreach(module ${modules})
    if(NOT module MATCHES "__pycache__")
      file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module} SYMBOLIC)
    endif()
  endforeach()
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/cotan ${CMAKE_CURRENT_BINARY_DIR}/cotan/cotan SYMBOLIC)
endif()
