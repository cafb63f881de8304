# Compiler settings for every target, and `cotan_internal` for those that see inside src/.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_compile_definitions(_POSIX_C_SOURCE=200809L)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow;-Wvla>"
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
add_compile_options("$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:-std=f2018;-Wall;-Wextra;-Wpedantic>")
# A product and a sum fuse only where a kernel asks for it: a * b - a * b must stay 0.
add_compile_options("$<$<COMPILE_LANGUAGE:C>:-ffp-contract=off;-fno-math-errno>")

if(COTAN_WERROR)
  add_compile_options(-Werror)
endif()

if(COTAN_SANITIZE)
  set(sanitizers -fsanitize=${COTAN_SANITIZE})
  if(COTAN_SANITIZE STREQUAL address)
    list(APPEND sanitizers -fsanitize=undefined,float-cast-overflow -fno-sanitize-recover=all)
  endif()
  add_compile_options(${sanitizers} -fno-omit-frame-pointer)
  add_link_options(${sanitizers})
endif()

add_library(cotan_internal INTERFACE)
target_include_directories(cotan_internal INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
find_package(Threads REQUIRED)
target_link_libraries(cotan_internal INTERFACE m Threads::Threads ${CMAKE_DL_LIBS})

set(openmp_libraries "")
if(COTAN_OPENMP)
  find_package(OpenMP COMPONENTS C)
  if(OpenMP_C_FOUND)
    target_link_libraries(cotan_internal INTERFACE OpenMP::OpenMP_C)
    set(openmp_libraries ${OpenMP_C_LIBRARIES})
  endif()
endif()
