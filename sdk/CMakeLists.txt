add_library(berth_sdk INTERFACE)
target_include_directories(berth_sdk INTERFACE include)
target_compile_definitions(berth_sdk INTERFACE BERTH_VERSION="${PROJECT_VERSION}")
install(DIRECTORY include/berth TYPE INCLUDE)
install(DIRECTORY schemas DESTINATION share/berth)

# Builds FOLDER/libbackend_NAME.so, exporting only the entry point.
function(berth_add_backend name folder)
  add_library(backend_${name} MODULE ${ARGN})
  target_link_libraries(backend_${name} PRIVATE berth_sdk)
  target_link_options(backend_${name} PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/sdk/backend.map
                      LINKER:-z,defs LINKER:-z,nodelete)
  set_target_properties(backend_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
endfunction()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
list(FILTER support_sources EXCLUDE REGEX "/(dial|tar_writer).cpp$")
add_library(berth_support STATIC ${support_sources})
target_include_directories(berth_support PUBLIC .)
set_property(SOURCE support/helper_programs.cpp PROPERTY COMPILE_DEFINITIONS BERTH_PRIVATE_DIR="${BERTH_PRIVATE_DIR}")
target_include_directories(berth_support SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
target_link_libraries(berth_support PUBLIC berth_sdk Threads::Threads PRIVATE Boost::headers)

# Apart, so that only the programs that use them link OpenSSL or libarchive, each in the way that suits it.
add_library(berth_dial STATIC support/dial.cpp)
target_link_libraries(berth_dial PUBLIC berth_support)
add_library(berth_tar_writer STATIC support/tar_writer.cpp)
target_link_libraries(berth_tar_writer PUBLIC berth_support)

# Linux containers, on the node or inside a guest. Only a program that compiles filters needs to link libseccomp.
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET GLOBAL libseccomp)
file(GLOB container_sources CONFIGURE_DEPENDS support/container/*.cpp)
add_library(berth_container STATIC ${container_sources})
target_link_libraries(berth_container PUBLIC berth_support)

berth_add_backend(process examples examples/process/process.c)

# The schemas are committed, for readers and for packagers. After changing a struct, build the target `schemas`.
add_executable(write-schemas tools/write_schemas.cpp)
target_link_libraries(write-schemas PRIVATE berth_support)
set_target_properties(write-schemas PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_custom_target(schemas write-schemas ${CMAKE_CURRENT_SOURCE_DIR}/schemas)
