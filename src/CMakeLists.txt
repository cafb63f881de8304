# One folder a layer. The static libraries that are made here are for the tests, which look inside.

file(GLOB base_sources CONFIGURE_DEPENDS base/*.c)
add_library(cotan_base STATIC ${base_sources})
target_link_libraries(cotan_base PUBLIC cotan_internal)

set(kernel_libraries "")
add_subdirectory(backends/cpu/kernels)

set(layers ir core cache ops autodiff rewrite passes parallel exec codegen backends/cpu
  backends/gpu backends/gpu/kernels driver binding explain export export/steps nn)
list(TRANSFORM layers APPEND /*.c)
file(GLOB sources CONFIGURE_DEPENDS ${layers})
add_library(cotan_objects OBJECT ${sources})
target_link_libraries(cotan_objects PRIVATE cotan_internal)
target_compile_options(cotan_objects PRIVATE ${cotan_no_unwinding})
cotan_optimise("${cotan_small}" rewrite/* passes/* parallel/* codegen/* backends/gpu/kernels/*
  explain/* export/* export/steps/* nn/*)
cotan_optimise("${cotan_lean}" ir/* core/* autodiff/* driver/* backends/gpu/* ops/attention*
  ops/contract ops/conv ops/effects ops/einsum ops/flow ops/hoist ops/norm ops/pool ops/reduce
  ops/statistics ops/window)
set_source_files_properties(driver/context.c PROPERTIES
  COMPILE_DEFINITIONS COTAN_VERSION="${PROJECT_VERSION}")
include(${PROJECT_SOURCE_DIR}/cmake/Gpu.cmake)
cotan_add_gpu_runtimes(cotan_objects)
include(${PROJECT_SOURCE_DIR}/cmake/Page.cmake)
cotan_embed_page(${CMAKE_CURRENT_SOURCE_DIR}/explain/page/page.html
  ${CMAKE_CURRENT_BINARY_DIR}/page)
set_source_files_properties(explain/write_page.c PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/page)

include(${PROJECT_SOURCE_DIR}/cmake/Routines.cmake)
cotan_embed_routines(export/routines.c)

add_library(cotan_static STATIC $<TARGET_OBJECTS:cotan_objects>)
target_link_libraries(cotan_static PUBLIC cotan_kernels)

add_library(cotan SHARED $<TARGET_OBJECTS:cotan_objects>)
target_link_libraries(cotan PRIVATE cotan_kernels)
target_include_directories(cotan PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# Calls of its own public functions, of which gradient rules are made, need no indirection.
target_link_options(cotan PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-Bsymbolic-functions>)
cotan_link_small(cotan)
cotan_publish_library(cotan cotan PARTS cotan_objects cotan_kernels cotan_base
  LIBRARIES ${kernel_libraries} ${openmp_libraries} m ${CMAKE_THREAD_LIBS_INIT} ${CMAKE_DL_LIBS})

if(COTAN_MPI)
  include(${PROJECT_SOURCE_DIR}/cmake/Mpi.cmake)
  find_package(MPI QUIET COMPONENTS C)
  if(MPI_C_FOUND)
    cotan_add_mpi_library(cotan_mpi MPI::MPI_C)
    cotan_publish_mpi()
  else()
    message(STATUS "libcotan-mpi is left out, since no MPI was found")
  endif()
endif()

if(COTAN_IO)
  include(${PROJECT_SOURCE_DIR}/cmake/Formats.cmake)
  cotan_compile_schema(cotan_onnx_schema ${CMAKE_CURRENT_SOURCE_DIR}/onnx/onnx.proto)

  file(GLOB io_sources CONFIGURE_DEPENDS data/*.c data/tokenizer/*.c
    onnx/*.c onnx/ops/*.c tune/*.c)
  add_library(cotan_io_objects OBJECT ${io_sources})
  target_include_directories(cotan_io_objects PRIVATE
    ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(cotan_io_objects PUBLIC cotan_onnx_schema cotan_formats m)

  add_library(cotan_io SHARED)
  set_target_properties(cotan_io PROPERTIES OUTPUT_NAME cotan-io)
  target_link_libraries(cotan_io PUBLIC cotan PRIVATE cotan_io_objects)
  cotan_publish_library(cotan_io io PARTS cotan_io_objects cotan_onnx_schema
    LIBRARIES ${format_libraries} m ${CMAKE_THREAD_LIBS_INIT})

  if(COTAN_PROGRAMS)
    file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
    add_executable(cotan_cli ${cli_sources})
    set_target_properties(cotan_cli PROPERTIES
      OUTPUT_NAME cotan RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
    target_link_libraries(cotan_cli PRIVATE cotan_io cotan_formats m ${CMAKE_DL_LIBS})
    set_source_files_properties(cli/ranks.c PROPERTIES
      COMPILE_DEFINITIONS MPI_LIBRARY="libcotan-mpi.so.${cotan_abi}")
    cotan_publish(cotan_cli command)
    if(TARGET cotan_mpi) # The command loads it when it is needed.
      add_dependencies(cotan_cli cotan_mpi)
    endif()
  endif()
endif()
