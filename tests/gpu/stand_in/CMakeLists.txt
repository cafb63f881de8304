# The stand-in for CUDA, and the tests that run on it. Any other can too, with the same environment.

find_program(COTAN_HOST_CXX NAMES g++ clang++ c++)
if(NOT COTAN_HAS_CUBLASLT IN_LIST gpu_parts OR NOT COTAN_HAS_CUDNN IN_LIST gpu_parts
   OR NOT COTAN_HOST_CXX)
  message(STATUS "The stand-in for CUDA is left out: it needs the toolkit, cuDNN and a C++ compiler")
  return()
endif()

set(folder ${CMAKE_CURRENT_BINARY_DIR}/lib)
add_library(cuda_stand_in SHARED device.c stream.c modules.c threads.c nvrtc.c cublaslt.c cudnn.c)
target_link_libraries(cuda_stand_in PRIVATE cotan_internal)
target_compile_definitions(cuda_stand_in PRIVATE
  HOST_COMPILER="${COTAN_HOST_CXX}" SHIM_FILE="${CMAKE_CURRENT_SOURCE_DIR}/shim.inc")
set_target_properties(cuda_stand_in PROPERTIES
  C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${folder})
file(MAKE_DIRECTORY ${folder})
foreach(name libcuda.so.1 libnvrtc.so.13 libcublasLt.so.13 libcudnn.so.9)
  file(CREATE_LINK libcuda_stand_in.so ${folder}/${name} SYMBOLIC)
endforeach()

cotan_test(test_cuda_runtime.c gpu_support cuda_stand_in)
add_dependencies(gpu_tests test_cuda_runtime)
set(tests test_cuda_runtime)
foreach(name test_gpu_cuda_libraries test_gpu_cuda_graphs)
  add_test(NAME ${name}_on_stand_in COMMAND ${name})
  add_dependencies(${name} cuda_stand_in)
  list(APPEND tests ${name}_on_stand_in)
endforeach()
set_tests_properties(${tests} PROPERTIES LABELS gpu
  ENVIRONMENT "LD_LIBRARY_PATH=${folder};COTAN_TEST_DEVICE=cuda;COTAN_CACHE=")
