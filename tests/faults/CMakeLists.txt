# The stand-ins replace functions of the C library, so only these programs may link them.
add_library(test_sweep OBJECT stand_ins.c sweep.c files.c)
target_include_directories(test_sweep PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_sweep PRIVATE test_support)

foreach(name test_failed_loads test_failed_saves test_failed_tuning test_kills)
  cotan_test(${name}.c test_sweep cotan_io_objects test_support)
endforeach()
