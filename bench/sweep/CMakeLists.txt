# It is built only where `./dev bench` has installed the other libraries.
set(COTAN_SWEEP_PREFIX ${PROJECT_SOURCE_DIR}/build-libraries CACHE PATH
    "Where oneDNN 3 and OpenBLAS are installed")
set(dnnl ${COTAN_SWEEP_PREFIX}/lib/libdnnl.so)
set(openblas ${COTAN_SWEEP_PREFIX}/lib/libopenblas.so)
if(NOT EXISTS ${dnnl} OR NOT EXISTS ${openblas} OR NOT OpenMP_C_FOUND OR CMAKE_CROSSCOMPILING)
  return()
endif()

add_executable(cotan-sweep EXCLUDE_FROM_ALL main.c shapes.c by_blas.c by_cotan.c by_onednn.c)
target_include_directories(cotan-sweep SYSTEM PRIVATE ${COTAN_SWEEP_PREFIX}/include)
target_compile_options(cotan-sweep PRIVATE ${OpenMP_C_FLAGS})
# All three libraries then share the OpenMP runtime that comes with the other two.
target_link_libraries(cotan-sweep PRIVATE cotan ${dnnl} ${openblas} ${OpenMP_C_FLAGS} m)
