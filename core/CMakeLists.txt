find_package(spdlog REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(yaml-cpp REQUIRED)
pkg_check_modules(DECOMPRESS REQUIRED IMPORTED_TARGET libisal libzstd)
pkg_check_modules(NETFILTER REQUIRED IMPORTED_TARGET libmnl libnftables libnetfilter_conntrack)

# A folder is a library, and uses only those above it here.
function(berth_add_core name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_library(berth_${name} STATIC ${sources})
  target_include_directories(berth_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(berth_${name} ${ARGN})
endfunction()

berth_add_core(model PUBLIC berth_support)
berth_add_core(log PUBLIC berth_support PRIVATE spdlog::spdlog)
berth_add_core(config PUBLIC berth_model PRIVATE yaml-cpp)
berth_add_core(store PUBLIC berth_model PRIVATE berth_dial OpenSSL::SSL SQLite::SQLite3)
berth_add_core(trust PUBLIC berth_store PRIVATE OpenSSL::Crypto)
berth_add_core(images PUBLIC berth_trust
               PRIVATE berth_dial berth_tar_writer OpenSSL::SSL LibArchive::LibArchive PkgConfig::DECOMPRESS)
berth_add_core(dns PUBLIC berth_model)
berth_add_core(network PUBLIC berth_dns berth_log PRIVATE PkgConfig::NETFILTER)
berth_add_core(keeper PUBLIC berth_model)
berth_add_core(backends PUBLIC berth_images berth_keeper berth_network berth_log PRIVATE Boost::headers ${CMAKE_DL_LIBS})
berth_add_core(placement PUBLIC berth_backends)
berth_add_core(runtime PUBLIC berth_backends)
berth_add_core(node PUBLIC berth_runtime)
berth_add_core(cluster PUBLIC berth_node berth_placement PRIVATE berth_tar_writer berth_dial OpenSSL::SSL)
berth_add_core(api PUBLIC berth_cluster PRIVATE berth_dial OpenSSL::SSL)

berth_compile_in_batches(berth_config berth_images berth_network berth_placement berth_runtime berth_node berth_cluster
                         berth_api)
