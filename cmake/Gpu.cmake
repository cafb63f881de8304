# Only the headers of the GPU drivers and libraries are needed. They are all loaded at run time.

# add_gpu_part(TARGET NAME FOLDER SOURCE...): if FOLDER was found, compiles the sources against it
# and defines COTAN_HAS_NAME.
function(add_gpu_part target name folder)
  if(NOT folder)
    message(STATUS "${name} is left out, since its headers were not found")
    return()
  endif()
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/src/backends/gpu/)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  target_sources(${target} PRIVATE ${sources})
  target_include_directories(cotan_internal SYSTEM INTERFACE ${folder})
  target_compile_definitions(cotan_internal INTERFACE COTAN_HAS_${name})
endfunction()

function(add_gpu_runtimes target)
  if(COTAN_OPENCL)
    find_path(COTAN_OPENCL_HEADERS CL/cl.h)
    find_path(COTAN_CLBLAST_HEADERS clblast_c.h)
    add_gpu_part(${target} OPENCL ${COTAN_OPENCL_HEADERS} opencl/runtime.c opencl/devices.c)
  endif()
endfunction()
