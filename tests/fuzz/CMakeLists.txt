# The parsers' fuzz targets. Every build replays them, and COTAN_FUZZ links them with libFuzzer.

file(GLOB target_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(REMOVE_ITEM target_sources fuzzer.c test_fuzz_targets.c)
add_library(fuzz_targets STATIC ${target_sources})
target_include_directories(fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(fuzz_targets PUBLIC COTAN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(fuzz_targets PUBLIC cotan_io_objects test_support ${CMOCKA_LIBRARY})

cotan_test(test_fuzz_targets.c fuzz_targets)

if(COTAN_FUZZ)
  add_executable(fuzzer fuzzer.c)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  foreach(library cotan_objects cotan_io_objects)
    target_compile_options(${library} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
else()
  add_library(fuzzer OBJECT fuzzer.c)
endif()
target_link_libraries(fuzzer PRIVATE fuzz_targets)
