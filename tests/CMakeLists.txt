find_library(CMOCKA_LIBRARY cmocka REQUIRED)
find_path(CMOCKA_HEADERS cmocka.h REQUIRED)
include_directories(SYSTEM ${CMOCKA_HEADERS})

# cotan_test(FILE LIBRARY...): one cmocka program, named for its file.
function(cotan_test file)
  get_filename_component(name ${file} NAME_WE)
  add_executable(${name} ${file})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE ${ARGN} ${CMOCKA_LIBRARY})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

file(GLOB kernel_tests CONFIGURE_DEPENDS kernels/test_*.c)
foreach(file ${kernel_tests})
  cotan_test(${file} cotan_kernels)
endforeach()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PRIVATE ${PROJECT_SOURCE_DIR}/tests)
find_package(Threads REQUIRED)
target_link_libraries(test_support PUBLIC cotan_static Threads::Threads)

file(GLOB library_tests CONFIGURE_DEPENDS test_*.c)
foreach(file ${library_tests})
  cotan_test(${file} test_support)
endforeach()

if(COTAN_IO)
  file(GLOB io_tests CONFIGURE_DEPENDS io/test_*.c onnx/test_*.c tune/test_*.c)
  find_package(ZLIB REQUIRED)
  foreach(file ${io_tests})
    cotan_test(${file} cotan_io_objects test_support)
  endforeach()
  # From an archive, a function would silently give way to one of the same name in libcotan-io.
  target_sources(test_models PRIVATE $<TARGET_OBJECTS:cotan_objects>)
  target_compile_definitions(test_operator_page PRIVATE COTAN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_compile_definitions(test_formats PRIVATE COTAN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  add_subdirectory(faults)
  add_subdirectory(fuzz)
endif()

# Those that start threads, and those of the maths that libm does when there is no SLEEF.
add_custom_target(tsan_tests)
foreach(name binding binding_gradients cache_random cache_ranks collectives contexts_at_once feed
    float_state halo threads elementwise accuracy)
  if(TARGET test_${name})
    set_tests_properties(test_${name} PROPERTIES LABELS tsan)
    add_dependencies(tsan_tests test_${name})
  endif()
endforeach()

add_subdirectory(gpu)

if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(export)
  add_subdirectory(cplusplus)
endif()

if(TARGET cotan_fortran)
  add_subdirectory(fortran)
endif()

if(COTAN_IO AND TARGET cotan_mpi)
  add_subdirectory(mpi)
endif()

# cotan_example_test(NAME OUTPUT COMMAND...): the command must print something that matches OUTPUT.
function(cotan_example_test name output)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "${output}")
endfunction()

if(COTAN_PROGRAMS)
  cotan_example_test(fit_line "^y = 2.00 x \\+ 1.00\n$" fit_line)
  # Only a right Jacobian gets there in four iterations.
  cotan_example_test(fit_ode
    "\n4: birth 1.5000, predation 1.0000, growth 0.8000, death 3.0000\n5: [^\n]*\n$" fit_ode)
  # Other seeds give 2 to 5%, and a wrong or missing gradient for u_xx gives over 13%.
  cotan_example_test(burgers "^error against the exact solution: [0-7]\\.[0-9]+%\n$" burgers 400)
endif()
if(COTAN_PROGRAMS AND NOT CMAKE_CROSSCOMPILING)
  set(run sh ${CMAKE_CURRENT_SOURCE_DIR}/examples/char_gpt.sh $<TARGET_FILE:char_gpt>)
  # The sample opens with under four lines of the text, and the rest is the model's.
  string(REPEAT "déjà vu, once more\n" 6 six_lines)
  if(NOT COTAN_SANITIZE) # There it would take 20 s.
    cotan_example_test(char_gpt_learns "${six_lines}" ${run} 20 20)
  endif()
  cotan_example_test(char_gpt_empty "^[^\n]*: it has 0 bytes, but[^\n]*\n$" ${run} 0 1)
  cotan_example_test(char_gpt_missing "^nowhere: No such file[^\n]*\n$" char_gpt nowhere)
endif()
if(COTAN_PROGRAMS AND COTAN_IO)
  cotan_example_test(fashion_mnist_without_data "^nowhere/train-images[^\n]*No such file[^\n]*\n$"
    fashion_mnist --data nowhere)
endif()
if(COTAN_PROGRAMS AND COTAN_IO AND NOT CMAKE_CROSSCOMPILING)
  set(run sh ${CMAKE_CURRENT_SOURCE_DIR}/examples/fashion_data.sh $<TARGET_FILE:fashion_mnist>)
  set(bad_images "^[^\n]*/t10k-images[^\n]*holds u8\\[64,20,20\\][^\n]*\n$")
  set(bad_labels "^[^\n]*/t10k-labels[^\n]*needs labels u8\\[64\\][^\n]*\n$")
  cotan_example_test(fashion_mnist_small_images "${bad_images}" ${run} "64 20 20" 64 9)
  cotan_example_test(fashion_mnist_label_column "${bad_labels}" ${run} "64 28 28" "64 1" 9)
  cotan_example_test(fashion_mnist_extra_label "${bad_labels}" ${run} "64 28 28" 65 9)
  cotan_example_test(fashion_mnist_label_too_large "${bad_labels}" ${run} "64 28 28" 64 10)
  cotan_example_test(fashion_mnist_trains "accuracy 100.00% on 64 test images\n$"
    ${run} "64 28 28" 64 9)
  add_test(NAME recommender
    COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/examples/recommender.sh $<TARGET_FILE:recommender>)
endif()
