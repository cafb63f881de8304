# These run on $COTAN_TEST_DEVICE, or else on OpenCL, and have the label gpu.

file(GLOB gpu_support_sources CONFIGURE_DEPENDS support/*.c)
add_library(gpu_support STATIC ${gpu_support_sources})
target_include_directories(gpu_support PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(gpu_support PUBLIC test_support)

get_target_property(gpu_parts cotan_internal INTERFACE_COMPILE_DEFINITIONS)
if(COTAN_HAS_CUDA IN_LIST gpu_parts)
  find_library(COTAN_NVRTC_FILE nvrtc HINTS ${COTAN_CUDA_HEADERS}/.. PATH_SUFFIXES lib64 lib)
  if(COTAN_NVRTC_FILE)
    target_compile_definitions(gpu_support PRIVATE COTAN_NVRTC_FILE="${COTAN_NVRTC_FILE}")
  endif()
endif()

add_custom_target(gpu_tests)
file(GLOB gpu_tests CONFIGURE_DEPENDS test_*.c)
foreach(file ${gpu_tests})
  get_filename_component(name ${file} NAME_WE)
  cotan_test(${file} gpu_support)
  set_tests_properties(${name} PROPERTIES LABELS gpu ENVIRONMENT COTAN_CACHE=)
  add_dependencies(gpu_tests ${name})
endforeach()

set(models parts.c workloads.c resnet.c gpt.c)
list(TRANSFORM models PREPEND ${PROJECT_SOURCE_DIR}/bench/)
target_sources(test_gpu_workloads PRIVATE ${models})
target_include_directories(test_gpu_workloads PRIVATE ${PROJECT_SOURCE_DIR})
set_tests_properties(test_gpu_workloads PROPERTIES COST 1000) # The longest starts first.

if(COTAN_PROGRAMS AND COTAN_HAS_OPENCL IN_LIST gpu_parts)
  add_test(NAME opencl_without_a_driver COMMAND cotan-bench tiny --device opencl)
  set_tests_properties(opencl_without_a_driver PROPERTIES LABELS gpu
    ENVIRONMENT "OCL_ICD_VENDORS=${CMAKE_CURRENT_SOURCE_DIR}/support;OCL_ICD_FILENAMES="
    PASS_REGULAR_EXPRESSION "^cotan-bench: opencl: there is no driver[^\n]*\n$")
  add_dependencies(gpu_tests cotan-bench)
endif()

add_subdirectory(stand_in)
