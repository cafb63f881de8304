# The libraries that libcotan-io reads files with, together in `cotan_formats`. Their files are
# listed in `format_libraries`.

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
add_library(cotan_formats INTERFACE)
target_link_libraries(cotan_formats INTERFACE Threads::Threads ZLIB::ZLIB)
set(format_libraries ${ZLIB_LIBRARIES})

function(cotan_add_format library header)
  find_library(COTAN_${library}_LIBRARY ${library} REQUIRED)
  find_path(COTAN_${library}_INCLUDE_DIR ${header} REQUIRED)
  target_include_directories(cotan_formats SYSTEM INTERFACE ${COTAN_${library}_INCLUDE_DIR})
  target_link_libraries(cotan_formats INTERFACE ${COTAN_${library}_LIBRARY})
  set(format_libraries ${format_libraries} ${COTAN_${library}_LIBRARY} PARENT_SCOPE)
endfunction()

cotan_add_format(jansson jansson.h)
cotan_add_format(utf8proc utf8proc.h)
cotan_add_format(pcre2-8 pcre2.h)
cotan_add_format(csv csv.h)
cotan_add_format(zip zip.h)
cotan_add_format(protobuf-c protobuf-c/protobuf-c.h)
cotan_add_format(png png.h)
cotan_add_format(jpeg jpeglib.h)

# cotan_compile_schema(TARGET FILE): a static library of the C that protobuf-c writes for FILE.
function(cotan_compile_schema target file)
  find_program(COTAN_PROTOC_C protoc-c REQUIRED)
  get_filename_component(name ${file} NAME_WE)
  get_filename_component(folder ${file} DIRECTORY)
  set(out ${PROJECT_BINARY_DIR}/schemas)
  file(MAKE_DIRECTORY ${out})
  add_custom_command(OUTPUT ${out}/${name}.pb-c.c ${out}/${name}.pb-c.h
    COMMAND ${COTAN_PROTOC_C} --proto_path=${folder} --c_out=${out} ${file}
    DEPENDS ${file} VERBATIM)
  add_library(${target} STATIC ${out}/${name}.pb-c.c)
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_include_directories(${target} SYSTEM PUBLIC ${out})
  # The generated code asserts, and the library never aborts.
  target_compile_definitions(${target} PRIVATE NDEBUG)
  target_link_libraries(${target} PUBLIC cotan_formats)
endfunction()
