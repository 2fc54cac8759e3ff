# SPDX-License-Identifier: Apache-2.0
# It uses only the installed SDK, so this folder also builds by itself.
cmake_minimum_required(VERSION 3.25)
set(backend_sources backend.cpp runtime.cpp trial.cpp)
set(shim_sources shim/main.cpp shim/gvisor.cpp shim/runtime_process.cpp)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(berth-backend-oci CXX)
  find_package(berth REQUIRED)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)
  add_compile_definitions(BERTH_VERSION="${berth_VERSION}")
  berth_add_backend(oci ABI 1.1 ${backend_sources})
  berth_add_backend_program(berth-oci-shim ${shim_sources})
  berth_add_backend_program(berth-oci-init STATIC init.cpp)
else()
  berth_add_own_backend(oci ${backend_sources})
  # A node in the build tree loads it only if plugin_dirs names this folder, as one with no such package would not.
  set_target_properties(backend_oci PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${BERTH_BUILT_HELPERS}/oci)
  berth_add_helper(berth-oci-shim berth-backend-oci LEAN ${shim_sources})
  berth_add_helper(berth-oci-init berth-backend-oci STATIC init.cpp)
  install(DIRECTORY ./ DESTINATION ${CMAKE_INSTALL_DATADIR}/berth/examples/oci COMPONENT libberth-backend-dev)
endif()

target_link_libraries(backend_oci PRIVATE berth::container PkgConfig::SECCOMP)
target_link_libraries(berth-oci-shim PRIVATE berth::container)
target_link_libraries(berth-oci-init PRIVATE berth::support)
target_include_directories(berth-oci-shim PRIVATE .)
add_dependencies(backend_oci berth-oci-shim berth-oci-init)
