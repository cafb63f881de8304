set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_library(bench_models OBJECT parts.c workloads.c resnet.c gpt.c)
target_link_libraries(bench_models PUBLIC cotan)

add_executable(cotan-bench main.c steps.c)
target_link_libraries(cotan-bench PRIVATE bench_models)

add_executable(cotan-bench-recommender recommender.c steps.c)
target_link_libraries(cotan-bench-recommender PRIVATE bench_models m)

if(TARGET cotan_mpi)
  add_executable(cotan-bench-mpi parallel.c steps.c)
  target_link_libraries(cotan-bench-mpi PRIVATE bench_models cotan_mpi)
endif()

add_executable(cotan-probe probes.c probe_adamw.c probe_binding.c probe_compile.c probe_eager.c
  probe_plan.c probe_recompute.c probe_vmap.c)
target_link_libraries(cotan-probe PRIVATE bench_models m)

add_executable(fma-peak fma_peak.c)
if(OpenMP_C_FOUND)
  target_link_libraries(cotan-probe PRIVATE OpenMP::OpenMP_C)
  target_link_libraries(fma-peak PRIVATE OpenMP::OpenMP_C)
endif()

add_subdirectory(sweep)

# The peers are too large for CI, but Cotan's own side of the benchmark must keep running.
if(COTAN_TESTS)
  enable_testing()
  add_test(NAME probe_eager COMMAND cotan-probe eager --seconds 0.01)
  add_test(NAME probe_binding COMMAND cotan-probe binding --seconds 0.01)
  add_test(NAME bench_tiny COMMAND cotan-bench tiny --seconds 0.01)
  add_test(NAME bench_rnn COMMAND cotan-bench rnn --seconds 0.01 --steps 3)
  add_test(NAME bench_pinn COMMAND cotan-bench pinn --seconds 0.01)
  if(NOT COTAN_SANITIZE)
    add_test(NAME bench_recommender COMMAND cotan-bench-recommender --rows 100000 --cache 30 --check)
  endif()
endif()
