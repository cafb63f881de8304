# The targets that users link. Each is cotan::NAME, in this build and in an installed one alike.

# It changes only if a release breaks programs that were linked against an earlier one.
set(cotan_abi 0)

# cotan_publish(TARGET NAME)
function(cotan_publish target name)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE)
    add_executable(cotan::${name} ALIAS ${target})
  else()
    add_library(cotan::${name} ALIAS ${target})
  endif()
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
endfunction()

# cotan_link_flags(OUT LIBRARY...): -L and -l for these files or names. Unlike the files' paths,
# they also hold on a machine whose compiler has its own libraries elsewhere.
function(cotan_link_flags out)
  set(flags "")
  foreach(library ${ARGN})
    if(library MATCHES "^(.*)/lib([^/]+)\\.(so|a)$")
      if(NOT CMAKE_MATCH_1 IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
        list(APPEND flags -L${CMAKE_MATCH_1})
      endif()
      set(library ${CMAKE_MATCH_2})
    endif()
    if(NOT library MATCHES "^[-/]")
      set(library -l${library})
    endif()
    list(APPEND flags ${library})
  endforeach()
  list(REMOVE_DUPLICATES flags)
  set(${out} ${flags} PARENT_SCOPE)
endfunction()

# cotan_seal(OBJECT PART...): links objects and archives into one object, in which only the public
# API is global. Hidden symbols would still clash with a program's own in a static link.
function(cotan_seal object)
  set(flags -r -nostdlib)
  if(CMAKE_C_COMPILER_ID STREQUAL GNU) # Under -flto, objcopy would get no machine code.
    list(APPEND flags -flinker-output=nolto-rel)
  endif()
  add_custom_command(OUTPUT ${object}
    COMMAND ${CMAKE_C_COMPILER} ${flags} -o ${object} ${ARGN}
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${object}
    DEPENDS ${ARGN} COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

# cotan_publish_library(TARGET NAME PARTS target... [LIBRARIES library...])
#
# Publishes a shared library, and as cotan::NAME_static a static one of the same objects. Those are
# the first part's, and what they need from the others, which are archives. LIBRARIES are the
# system's libraries that they call.
function(cotan_publish_library target name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "PARTS;LIBRARIES")
  cotan_publish(${target} ${name})
  cotan_link_flags(flags ${arg_LIBRARIES})
  set_target_properties(${target} PROPERTIES SOVERSION ${cotan_abi} COTAN_LINK_FLAGS "${flags}")
  if(NOT SKBUILD) # A wheel cannot hold links.
    set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION})
  endif()
  if(NOT COTAN_STATIC)
    return()
  endif()

  set(archives ${arg_PARTS})
  list(POP_FRONT archives objects)
  list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE:\\0>")
  cotan_seal(${target}.o $<TARGET_OBJECTS:${objects}> ${archives})

  set(static ${target}_sealed)
  string(REPLACE _ - file ${target})
  add_library(${static} STATIC ${target}.o)
  add_dependencies(${static} ${arg_PARTS})
  set_target_properties(${static} PROPERTIES
    OUTPUT_NAME ${file} LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_include_directories(${static} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  if(NOT target STREQUAL cotan)
    target_link_libraries(${static} INTERFACE cotan_sealed)
  endif()
  target_link_libraries(${static} INTERFACE
    "$<BUILD_INTERFACE:${arg_LIBRARIES}>" "$<INSTALL_INTERFACE:${flags}>")
  cotan_publish(${static} ${name}_static)
endfunction()
