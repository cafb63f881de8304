# These run on $COTAN_TEST_DEVICE, or else on OpenCL, and have the label gpu.

file(GLOB gpu_support_sources CONFIGURE_DEPENDS support/*.c)
add_library(gpu_support STATIC ${gpu_support_sources})
target_include_directories(gpu_support PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(gpu_support PUBLIC test_support)

add_custom_target(gpu_tests)
file(GLOB gpu_tests CONFIGURE_DEPENDS test_*.c)
foreach(file ${gpu_tests})
  get_filename_component(name ${file} NAME_WE)
  cotan_test(${file} gpu_support)
  set_tests_properties(${name} PROPERTIES LABELS gpu)
  add_dependencies(gpu_tests ${name})
endforeach()
