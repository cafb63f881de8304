# cotan_embed_routines(READER): gives the source READER the C that exported code is made from, as
# lists of bytes. A routine may use only those before it.
function(cotan_embed_routines reader)
  set(preamble export/routines/preamble.h)
  set(own numbers moves order sums control indexing products windows)
  list(TRANSFORM own REPLACE ".+" "export/routines/\\0.h")
  set(routines base/gelu.h base/half.h base/philox.h ops/factorings.h ${own})

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/routines)
  foreach(part preamble routines)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${${part}})
    set(all "")
    foreach(file ${${part}})
      file(READ ${file} hex HEX)
      string(APPEND all ${hex} 0a)
    endforeach()
    string(REGEX REPLACE ".." "0x\\0," bytes "${all}")
    file(CONFIGURE OUTPUT ${folder}/${part}_data.inc CONTENT "${bytes}\n")
  endforeach()
  set_source_files_properties(${reader} PROPERTIES INCLUDE_DIRECTORIES ${folder})

  # Never built. It puts the routines into compile_commands.json.
  add_library(cotan_routines OBJECT EXCLUDE_FROM_ALL export/routines/check.c)
  target_link_libraries(cotan_routines PRIVATE cotan_internal)
  target_compile_options(cotan_routines PRIVATE -Wno-unused-function)
endfunction()
