# What `cmake --install` writes. Each file finds the others by a relative path, so the whole tree can
# move. The component `mpi` has libcotan-mpi, and `main` has all else.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/cotan)
set(modules_in_libdir cotan/fortran) # They depend on the machine and the compiler.
set(written ${PROJECT_BINARY_DIR}/install)

# Builds all that is installed, and nothing else.
add_custom_target(cotan_installed)

# cotan_install_targets(COMPONENT TARGET...): those of them that this build has.
function(cotan_install_targets component)
  foreach(target ${ARGN})
    if(TARGET ${target})
      install(TARGETS ${target} EXPORT cotan-${component} COMPONENT ${component}
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
      add_dependencies(cotan_installed ${target})
    endif()
  endforeach()
  install(EXPORT cotan-${component} NAMESPACE cotan:: DESTINATION ${package_dir}
    COMPONENT ${component})
endfunction()

# cotan_find_libraries_from(TARGET FOLDER): at run time, for a target that is installed in FOLDER.
function(cotan_find_libraries_from target folder)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${folder} OUTPUT_VARIABLE way)
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $ORIGIN/${way})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

# cotan_install_pc(TARGET COMPONENT SUMMARY [CFLAGS flag...] [LIBS flag...])
function(cotan_install_pc target component summary)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" "CFLAGS;LIBS")
  string(REPLACE _ - name ${target})
  if(NOT name STREQUAL cotan)
    set(requires "cotan = ${PROJECT_VERSION}")
  else()
    set(requires "")
  endif()
  get_property(private TARGET ${target} PROPERTY COTAN_LINK_FLAGS)
  list(JOIN private " " private)
  list(JOIN arg_CFLAGS " " cflags)
  list(JOIN arg_LIBS " " libs)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR
    BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR} OUTPUT_VARIABLE to_headers)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cotan.pc.in ${written}/${name}.pc @ONLY)
  install(FILES ${written}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
    COMPONENT ${component})
endfunction()

install(DIRECTORY include/cotan TYPE INCLUDE)
install(FILES README.md LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/cotan)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/cotan)

# A later release serves every program that an earlier one did, even across major versions.
write_basic_package_version_file(${written}/cotan-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES cmake/cotan-config.cmake ${written}/cotan-config-version.cmake
  DESTINATION ${package_dir})

cotan_install_targets(main cotan cotan_sealed cotan_io cotan_io_sealed cotan_fortran cotan_cli)
cotan_find_libraries_from(cotan ${CMAKE_INSTALL_FULL_LIBDIR})
cotan_install_pc(cotan main "${PROJECT_DESCRIPTION}")

if(TARGET cotan_io)
  cotan_find_libraries_from(cotan_io ${CMAKE_INSTALL_FULL_LIBDIR})
  cotan_install_pc(cotan_io main "ONNX models, data files and checkpoints for Cotan")
endif()

if(TARGET cotan_mpi)
  get_target_property(mpi_flags cotan_mpi COTAN_LINK_FLAGS)
  get_target_property(mpi_headers cotan_mpi COTAN_MPI_HEADERS)
  cotan_install_targets(mpi cotan_mpi cotan_mpi_sealed)
  cotan_find_libraries_from(cotan_mpi ${CMAKE_INSTALL_FULL_LIBDIR})
  list(TRANSFORM mpi_headers PREPEND -I)
  cotan_install_pc(cotan_mpi mpi "Meshes of MPI ranks for Cotan"
    CFLAGS ${mpi_headers} LIBS ${mpi_flags})
endif()

if(TARGET cotan_fortran)
  set(modules ${CMAKE_INSTALL_LIBDIR}/${modules_in_libdir})
  install(DIRECTORY $<TARGET_PROPERTY:cotan_fortran,Fortran_MODULE_DIRECTORY>/
    DESTINATION ${modules} FILES_MATCHING PATTERN *.mod)
  target_include_directories(cotan_fortran INTERFACE $<INSTALL_INTERFACE:${modules}>)
  cotan_install_pc(cotan_fortran main "Cotan's Fortran module"
    CFLAGS "-I\${libdir}/${modules_in_libdir}")
endif()

if(TARGET cotan_cli)
  cotan_find_libraries_from(cotan_cli ${CMAKE_INSTALL_FULL_BINDIR})

  set(share ${CMAKE_INSTALL_DATAROOTDIR})
  set(scripts src/cli/shells)
  install(FILES ${scripts}/cotan.bash RENAME cotan DESTINATION ${share}/bash-completion/completions)
  install(FILES ${scripts}/cotan.zsh RENAME _cotan DESTINATION ${share}/zsh/site-functions)
  install(FILES ${scripts}/cotan.fish DESTINATION ${share}/fish/vendor_completions.d)

  if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
    message(STATUS "The man page is left out, since the command that writes it cannot run here")
  else()
    add_custom_command(OUTPUT ${written}/cotan.1 COMMAND cotan_cli --man > ${written}/cotan.1
      DEPENDS cotan_cli VERBATIM)
    add_custom_target(cotan_man_page ALL DEPENDS ${written}/cotan.1)
    add_dependencies(cotan_installed cotan_man_page)
    install(FILES ${written}/cotan.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  endif()
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(${CMAKE_CURRENT_LIST_DIR}/Debian.cmake)
endif()
