find_package(spdlog REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(LibArchive REQUIRED)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-cpp)
pkg_check_modules(DECOMPRESS REQUIRED IMPORTED_TARGET libisal libzstd)
pkg_check_modules(NETFILTER REQUIRED IMPORTED_TARGET libmnl libnftables)

# A folder is a library, and uses only those above it here.
function(berth_add_core name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_library(berth_${name} STATIC ${sources})
  target_include_directories(berth_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(berth_${name} ${ARGN})
endfunction()

berth_add_core(model PUBLIC berth_support)
berth_add_core(log PUBLIC berth_support PRIVATE spdlog::spdlog)
berth_add_core(config PUBLIC berth_model PRIVATE PkgConfig::YAML)
berth_add_core(store PUBLIC berth_support PRIVATE SQLite::SQLite3)
berth_add_core(images PUBLIC berth_model berth_store
               PRIVATE berth_dial OpenSSL::Crypto LibArchive::LibArchive PkgConfig::DECOMPRESS)
berth_add_core(network PUBLIC berth_model PRIVATE PkgConfig::NETFILTER)
berth_add_core(keeper PUBLIC berth_model)
berth_add_core(backends PUBLIC berth_images berth_keeper berth_network berth_log PRIVATE Boost::headers ${CMAKE_DL_LIBS})
