file(GLOB base_sources CONFIGURE_DEPENDS base/*.c)
add_library(cotan_base STATIC ${base_sources})
target_link_libraries(cotan_base PUBLIC cotan_internal)

add_subdirectory(backends/cpu/kernels)
