if(COTAN_IO)
  add_executable(fashion_mnist fashion_mnist.c)
  target_link_libraries(fashion_mnist PRIVATE cotan_io)
endif()
