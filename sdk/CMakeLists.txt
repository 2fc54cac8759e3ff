# SPDX-License-Identifier: Apache-2.0
include(CMakePackageConfigHelpers)
include(cmake/berth-functions.cmake)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME libberth-backend-dev)

file(STRINGS include/berth/backend.h abi_lines REGEX "define BERTH_ABI_M")
string(REGEX MATCH "MAJOR ([0-9]+).*MINOR ([0-9]+)" abi_lines "${abi_lines}")
set(BERTH_ABI_MAJOR ${CMAKE_MATCH_1})
set(BERTH_ABI_MINOR ${CMAKE_MATCH_2})

# berth_NAME here is berth::NAME to a plugin, inside this tree or outside it.
function(berth_export name)
  add_library(berth::${name} ALIAS berth_${name})
  set_target_properties(berth_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS berth_${name} EXPORT berth-targets)
endfunction()

add_library(berth_backend INTERFACE)
target_include_directories(berth_backend INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_definitions(berth_backend INTERFACE $<BUILD_INTERFACE:BERTH_VERSION="${PROJECT_VERSION}">)
berth_export(backend)

# The code of internal/ is in these libraries, since the rest calls it. Its headers are not installed.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp support/net/*.cpp internal/*.cpp)
list(FILTER support_sources EXCLUDE REGEX "/(dial|tar_writer).cpp$")
add_library(berth_support STATIC ${support_sources})
target_include_directories(berth_support PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/berth>)
set_property(SOURCE internal/failpoint.cpp PROPERTY COMPILE_DEFINITIONS BERTH_FAILPOINTS=$<BOOL:${BERTH_FAILPOINTS}>)
set_property(SOURCE support/helper_programs.cpp PROPERTY COMPILE_DEFINITIONS BERTH_BIN_TO_HELPERS="${BERTH_BIN_TO_HELPERS}")
# It has the host's side of the JSON functions.
target_compile_definitions(berth_support PRIVATE BERTH_OLDEST_HOST_MINOR=BERTH_ABI_MINOR)
target_include_directories(berth_support SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
target_link_libraries(berth_support PUBLIC berth_backend Threads::Threads PRIVATE $<BUILD_INTERFACE:Boost::headers>)
target_compile_features(berth_support PUBLIC cxx_std_20)
if(Boost_VERSION VERSION_GREATER_EQUAL 1.82)  # Before that, url.cpp compiles Boost.URL in.
  find_package(Boost REQUIRED CONFIG COMPONENTS url)
  find_library(STATIC_boost_url libboost_url.a REQUIRED)
  target_link_libraries(berth_support PRIVATE ${STATIC_boost_url})
endif()
berth_export(support)

# Apart, so that only the programs that use them link OpenSSL, libarchive or libseccomp, each in the way that suits it.
add_library(berth_dial STATIC support/net/dial.cpp)
file(GLOB tar_sources CONFIGURE_DEPENDS internal/tar/*.cpp)
add_library(berth_tar_writer STATIC support/tar_writer.cpp ${tar_sources})
# So that it comes after this on every link line. A static program names the static library itself.
target_link_libraries(berth_tar_writer INTERFACE
                      $<BUILD_INTERFACE:$<$<NOT:$<BOOL:$<TARGET_PROPERTY:BERTH_IS_STATIC>>>:LibArchive::LibArchive>>)

# Linux containers, on the node or inside a guest.
file(GLOB container_sources CONFIGURE_DEPENDS support/container/*.cpp internal/container/*.cpp)
if(BERTH_BACKEND_NATIVE OR BERTH_BACKEND_OCI OR BERTH_BACKEND_VMM)
  pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET GLOBAL libseccomp)
else()
  list(FILTER container_sources EXCLUDE REGEX "/seccomp_filter.cpp$")
endif()
add_library(berth_container STATIC ${container_sources})
target_link_libraries(berth_container PUBLIC berth_tar_writer)

foreach(library dial tar_writer container)
  target_link_libraries(berth_${library} PUBLIC berth_support)
  berth_export(${library})
endforeach()

berth_add_backend(process NO_INSTALL examples/process/process.c)
set_target_properties(backend_process PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

# What `berth plugin new` copies. In C it is the example, under another name.
file(REMOVE_RECURSE ${BERTH_BUILT_HELPERS}/templates)
file(GLOB_RECURSE templates CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} templates/*)
foreach(template ${templates})
  configure_file(${template} ${BERTH_BUILT_HELPERS}/${template} COPYONLY)
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS examples/process/process.c)
file(READ examples/process/process.c example)
string(REGEX REPLACE "(libbackend_|--backend |\")process" "\\1@NAME@" example "${example}")
string(REPLACE process.c backend.c example "${example}")
file(WRITE ${BERTH_BUILT_HELPERS}/templates/c/backend.c "${example}")
install(DIRECTORY ${BERTH_BUILT_HELPERS}/templates DESTINATION ${BERTH_INSTALLED_HELPERS} COMPONENT berth)

# The schemas are committed, for readers and for packagers. After changing a struct, build the target `schemas`.
add_executable(write-schemas EXCLUDE_FROM_ALL tools/write_schemas.cpp)
target_link_libraries(write-schemas PRIVATE berth_support)
set_target_properties(write-schemas PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_custom_target(schemas write-schemas ${CMAKE_CURRENT_SOURCE_DIR}/schemas)

# No installed file names the prefix, so `cmake --install --prefix` works, and so does moving the tree.
file(RELATIVE_PATH BERTH_LIB_TO_INCLUDE ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/berth)
configure_file(cmake/berth-backend.pc.in berth-backend.pc @ONLY)
configure_file(cmake/berth-support.pc.in berth-support.pc @ONLY)
# cgo refuses --version-script, so pkg-config gives the same script as an input of the link.
file(READ cmake/backend.map version_script)
file(CONFIGURE OUTPUT libberth-backend.so CONTENT "/* GNU ld script */\nVERSION {\n${version_script}}\n")
configure_package_config_file(cmake/berth-config.cmake.in berth-config.cmake INSTALL_DESTINATION ${package_dir}
                              PATH_VARS BERTH_INSTALLED_BACKENDS)
write_basic_package_version_file(berth-config-version.cmake COMPATIBILITY AnyNewerVersion)

install(DIRECTORY include/berth TYPE INCLUDE)
# An installed header can only grow, and must be described in docs/backends/sdk.md.
install(DIRECTORY support DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/berth FILES_MATCHING PATTERN *.hpp PATTERN net EXCLUDE)
install(DIRECTORY conformance examples schemas DESTINATION ${CMAKE_INSTALL_DATADIR}/berth)
install(EXPORT berth-targets NAMESPACE berth:: DESTINATION ${package_dir})
install(FILES cmake/berth-functions.cmake cmake/backend.map ${CMAKE_CURRENT_BINARY_DIR}/berth-config.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/berth-config-version.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/berth-backend.pc ${CMAKE_CURRENT_BINARY_DIR}/berth-support.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/libberth-backend.so TYPE LIB)
