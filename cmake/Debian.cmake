# `cpack` makes two Debian packages, so that cotan does not bring in an MPI: cotan and cotan-mpi.

install(FILES LICENSE RENAME copyright DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/cotan
  COMPONENT debian EXCLUDE_FROM_ALL)
if(TARGET cotan_cli) # Debian's zsh reads site-functions only under /usr/local.
  install(FILES src/cli/shells/cotan.zsh RENAME _cotan
    DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/zsh/vendor-completions
    COMPONENT debian EXCLUDE_FROM_ALL)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_CONTACT "The Cotan maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENT_MAIN_GROUP cotan)
set(CPACK_COMPONENT_DEBIAN_GROUP cotan)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR})

set(CPACK_DEBIAN_COTAN_PACKAGE_NAME cotan)
set(CPACK_DEBIAN_COTAN_DESCRIPTION "The command, the libraries and their headers.")
if(COTAN_PACKS_RELOCATIONS) # dpkg-shlibdeps goes by symbols, and does not see this.
  set(CPACK_DEBIAN_COTAN_PACKAGE_DEPENDS "libc6 (>= 2.36)")
endif()
set(CPACK_DEBIAN_MPI_DESCRIPTION "libcotan-mpi, for training on the ranks of an MPI job.")
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "cotan (= ${PROJECT_VERSION})")

include(CPack)
