# These compile what they export, with the build's own compiler.

add_library(export_support STATIC built.c)
target_include_directories(export_support PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(export_support PUBLIC test_support)
list(JOIN sanitizers " " flags)
target_compile_definitions(export_support PRIVATE COTAN_COMPILER="${CMAKE_C_COMPILER} ${flags}")

cotan_test(test_export.c export_support)

# Each of these keeps a compiler busy for a while, so only the suite `export` runs them.
add_custom_target(export_tests)
foreach(name test_export_operators test_export_programs test_export_workloads)
  cotan_test(${name}.c export_support)
  set_tests_properties(${name} PROPERTIES LABELS export)
  add_dependencies(export_tests ${name})
endforeach()

set(models parts.c workloads.c resnet.c gpt.c)
list(TRANSFORM models PREPEND ${PROJECT_SOURCE_DIR}/bench/)
target_sources(test_export_workloads PRIVATE ${models})
target_include_directories(test_export_workloads PRIVATE ${PROJECT_SOURCE_DIR})
