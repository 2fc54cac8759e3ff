# SPDX-License-Identifier: Apache-2.0
pkg_check_modules(GUEST_FILES REQUIRED IMPORTED_TARGET ext2fs com_err libkmod)

# A folder is a library, without the main.cpp of the program that it may hold.
function(berth_add_vmm_library name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/(main|backend).cpp$")
  add_library(berth_vmm_${name} STATIC ${sources})
  target_include_directories(berth_vmm_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(berth_vmm_${name} ${ARGN})
  berth_compile_in_batches(berth_vmm_${name})
endfunction()

berth_add_vmm_library(channel channel PUBLIC berth_plugins_common)
berth_add_vmm_library(devices devices PUBLIC berth_support)
berth_add_vmm_library(host . PUBLIC berth_plugins_common PRIVATE PkgConfig::GUEST_FILES LibArchive::LibArchive OpenSSL::Crypto)

berth_add_own_backend(vmm backend.cpp)
target_link_libraries(backend_vmm PRIVATE berth_vmm_host PkgConfig::SECCOMP)

# Elsewhere the backend still loads, and its probe says why it cannot work.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  if(BERTH_STATIC_PROGRAMS)
    find_library(STATIC_seccomp libseccomp.a REQUIRED)
    find_library(STATIC_archive libarchive.a REQUIRED)
  else()
    set(STATIC_seccomp PkgConfig::SECCOMP)
    set(STATIC_archive LibArchive::LibArchive)
  endif()
  berth_add_vmm_library(monitor monitor PUBLIC berth_vmm_channel berth_vmm_devices)
  berth_add_helper(berth-vmm berth-backend-vmm STATIC monitor/main.cpp)
  target_link_libraries(berth-vmm PRIVATE berth_vmm_monitor ${STATIC_seccomp})

  file(GLOB agent_sources CONFIGURE_DEPENDS agent/*.cpp)
  berth_add_helper(berth-guest berth-backend-vmm STATIC ${agent_sources})
  target_link_libraries(berth-guest PRIVATE berth_vmm_channel berth_container berth_tar_writer ${STATIC_archive})
  berth_compile_in_batches(berth-guest)
  add_dependencies(backend_vmm berth-vmm berth-guest)
endif()
