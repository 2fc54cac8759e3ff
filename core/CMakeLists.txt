# SPDX-License-Identifier: Apache-2.0
find_package(BZip2 REQUIRED)
find_package(CURL 7.77 REQUIRED)  # Only its headers: it is loaded at the first pull.
find_package(spdlog REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(yaml-cpp REQUIRED)
pkg_check_modules(DECOMPRESS REQUIRED IMPORTED_TARGET libisal liblzma libzstd)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(NETLINK REQUIRED IMPORTED_TARGET libmnl)

# A folder is a library. tests/lint holds each to using only those above it here.
function(berth_add_core name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/core/(base/(digest|log).cpp$|build/(context|dockerfile)/)")
  add_library(berth_${name} STATIC ${sources})
  target_include_directories(berth_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(berth_${name} ${ARGN})
endfunction()

berth_add_core(base PUBLIC berth_support PRIVATE Boost::headers)
# Apart, since the static programs that link the rest of base cannot link these libraries.
add_library(berth_log STATIC base/log.cpp)
target_link_libraries(berth_log PUBLIC berth_base PRIVATE spdlog::spdlog)
add_library(berth_digest STATIC base/digest.cpp)
target_link_libraries(berth_digest PUBLIC berth_base PRIVATE OpenSSL::Crypto)

berth_add_core(model PUBLIC berth_base)
foreach(folder SYSCONFDIR LOCALSTATEDIR RUNSTATEDIR)
  target_compile_definitions(berth_model PUBLIC BERTH_${folder}="${CMAKE_INSTALL_FULL_${folder}}")
endforeach()
berth_add_core(config PUBLIC berth_model PRIVATE yaml-cpp)
berth_add_core(policy PUBLIC berth_model berth_digest)
berth_add_core(store PUBLIC berth_policy PRIVATE berth_dial OpenSSL::SSL OpenSSL::Crypto SQLite::SQLite3)
berth_add_core(trust PUBLIC berth_store PRIVATE OpenSSL::Crypto PkgConfig::ZSTD)
berth_add_core(images PUBLIC berth_trust
               PRIVATE berth_tar_writer OpenSSL::SSL LibArchive::LibArchive BZip2::BZip2 PkgConfig::DECOMPRESS
                       ${CMAKE_DL_LIBS})
berth_add_core(dns PUBLIC berth_model)
berth_add_core(network PUBLIC berth_dns berth_policy berth_log PRIVATE PkgConfig::NETLINK)
berth_add_core(keeper PUBLIC berth_model)
berth_add_core(backends PUBLIC berth_images berth_keeper berth_network PRIVATE Boost::headers ${CMAKE_DL_LIBS})
set_property(SOURCE backends/opening.cpp PROPERTY COMPILE_DEFINITIONS BERTH_HELPERS_TO_BACKENDS="${BERTH_HELPERS_TO_BACKENDS}")
berth_add_core(runtime PUBLIC berth_backends)
berth_add_core(build PUBLIC berth_images berth_dockerfile berth_log PRIVATE berth_tar_writer)
# Apart, since the CLI needs these and none of the libraries for images.
file(GLOB_RECURSE dockerfile_sources CONFIGURE_DEPENDS build/context/*.cpp build/dockerfile/*.cpp)
add_library(berth_dockerfile STATIC ${dockerfile_sources})
target_link_libraries(berth_dockerfile PUBLIC berth_model PRIVATE Boost::headers)
berth_add_core(rpc PUBLIC berth_images berth_dns berth_log PRIVATE berth_dial OpenSSL::SSL)
berth_add_core(engine PUBLIC berth_rpc berth_build PRIVATE berth_tar_writer)
berth_add_core(node PUBLIC berth_runtime berth_engine)
berth_add_core(controller PUBLIC berth_engine berth_network PRIVATE berth_dial OpenSSL::SSL)
berth_add_core(api PUBLIC berth_engine PRIVATE berth_dial OpenSSL::SSL)

berth_compile_in_batches(berth_config berth_policy berth_images berth_network berth_runtime berth_build berth_dockerfile
                         berth_rpc berth_engine berth_node berth_controller berth_api)
