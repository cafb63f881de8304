# For find_package(cotan). Each component NAME is the target cotan::NAME.

include("${CMAKE_CURRENT_LIST_DIR}/cotan-main.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/cotan-mpi.cmake" OPTIONAL)

foreach(cotan_component IN LISTS cotan_FIND_COMPONENTS)
  if(TARGET cotan::${cotan_component})
    set(cotan_${cotan_component}_FOUND TRUE)
  elseif(cotan_FIND_REQUIRED_${cotan_component})
    set(cotan_FOUND FALSE)
    set(cotan_NOT_FOUND_MESSAGE "This installation of Cotan has no component ${cotan_component}.")
  endif()
endforeach()
unset(cotan_component)
