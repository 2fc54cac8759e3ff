# SPDX-License-Identifier: Apache-2.0
cmake_minimum_required(VERSION 3.25)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "Flags for the build type Release")
project(berth VERSION 0.1.0 LANGUAGES C CXX)

# A machine has one node, so by default its files are in the same places under any prefix.
set(CMAKE_INSTALL_SYSCONFDIR /etc CACHE STRING "Holds berth/berthd.yaml")
set(CMAKE_INSTALL_LOCALSTATEDIR /var CACHE STRING "Holds lib/berth")
set(CMAKE_INSTALL_RUNSTATEDIR /run CACHE STRING "Holds berth/berth.sock")
set(CMAKE_INSTALL_LIBEXECDIR "" CACHE STRING "Holds the helper programs, in berth/. Empty means CMAKE_INSTALL_LIBDIR.")
include(GNUInstallDirs)
if(NOT CMAKE_INSTALL_LIBEXECDIR)
  set(CMAKE_INSTALL_LIBEXECDIR ${CMAKE_INSTALL_LIBDIR})
  set(CMAKE_INSTALL_FULL_LIBEXECDIR ${CMAKE_INSTALL_FULL_LIBDIR})
endif()
string(COMPARE EQUAL ${CMAKE_SYSTEM_PROCESSOR} x86_64 is_x86_64)

option(BERTH_BACKEND_NATIVE "Build the native backend" ON)
option(BERTH_BACKEND_DOCKER "Build the Docker backend" ON)
option(BERTH_BACKEND_OCI "Build the backend for OCI runtimes" ON)
option(BERTH_BACKEND_VMM "Build the microVM backend, which works only on x86-64" ${is_x86_64})
option(BERTH_UNITY "Compile the files of large libraries in batches, which halves a full build" ON)
option(BERTH_STATIC_PROGRAMS "Link statically the programs that run for each job. Off is only for sanitizers." ON)
option(BERTH_STATIC_FOR_SPEED "Off links statically only those that run where there is no library to load" ON)
option(BUILD_TESTING "The default of BERTH_TESTS" ON)
option(BERTH_TESTS "Build the tests" ${BUILD_TESTING})
option(BERTH_CCACHE "Compile through ccache" $ENV{BERTH_CCACHE})
option(BERTH_FAILPOINTS "Let the variable BERTH_FAILPOINT switch on a planted bug. It is only for tests." OFF)
set(BERTH_SYSTEMD_UNIT_DIR lib/systemd/system CACHE STRING "Where to install systemd units")
set(BERTH_SYSTEM_DIR lib CACHE STRING "Holds systemd/network, sysusers.d and udev/rules.d")
set(BERTH_ZSH_COMPLETION_DIR ${CMAKE_INSTALL_DATADIR}/zsh/site-functions CACHE STRING "Where zsh finds completions")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(BERTH_CCACHE)
  find_program(CCACHE ccache REQUIRED)
  # With relative paths and any locale, a second checkout or a package build finds the first one's objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_SLOPPINESS=locale ${CCACHE})
endif()

# Structs are often initialised in part, on purpose.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffunction-sections -fdata-sections)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlapping copies inside std::string that cannot happen.
  add_compile_options(-Wno-restrict)
endif()
add_link_options(LINKER:--gc-sections LINKER:--as-needed)

# Programs find plugins and helpers relative to themselves: from bin in the build tree, or from where they are installed.
set(BERTH_BUILT_HELPERS ${PROJECT_BINARY_DIR}/lib/berth)
set(BERTH_INSTALLED_HELPERS ${CMAKE_INSTALL_LIBEXECDIR}/berth)
set(BERTH_INSTALLED_BACKENDS ${CMAKE_INSTALL_LIBDIR}/berth/backends)
set(BERTH_FULL_HELPERS ${CMAKE_INSTALL_FULL_LIBEXECDIR}/berth)
file(RELATIVE_PATH BERTH_BIN_TO_HELPERS ${CMAKE_INSTALL_FULL_BINDIR} ${BERTH_FULL_HELPERS})
file(RELATIVE_PATH BERTH_HELPERS_TO_BACKENDS ${BERTH_FULL_HELPERS} ${CMAKE_INSTALL_FULL_LIBDIR}/berth/backends)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(Boost 1.81 REQUIRED CONFIG)
find_package(LibArchive REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/reader.h REQUIRED)

# STATIC is for a program that runs among an image's files, or with none. LEAN is for one that runs for each job or
# stays for each instance, and is static only to spare the loader's time and pages.
function(berth_link_statically name why)
  if(BERTH_STATIC_PROGRAMS AND (why STREQUAL "STATIC" OR BERTH_STATIC_FOR_SPEED))
    target_link_options(${name} PRIVATE -static-pie)
    set_property(TARGET ${name} PROPERTY BERTH_IS_STATIC ON)
  endif()
endfunction()

# A program that berth runs itself, perhaps STATIC or LEAN.
# Each install component is one package of a distribution.
function(berth_add_helper name component)
  cmake_parse_arguments(PARSE_ARGV 2 helper "STATIC;LEAN" "" "")
  add_executable(${name} ${helper_UNPARSED_ARGUMENTS})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${BERTH_BUILT_HELPERS})
  if(helper_STATIC)
    berth_link_statically(${name} STATIC)
  elseif(helper_LEAN)
    berth_link_statically(${name} LEAN)
  endif()
  install(TARGETS ${name} DESTINATION ${BERTH_INSTALLED_HELPERS} COMPONENT ${component})
endfunction()

# One of the backends that berth ships. They count on keeper reports and services that came with ABI 1.1.
function(berth_add_own_backend name)
  berth_add_backend(${name} NO_INSTALL ABI 1.1 ${ARGN})
  set_target_properties(backend_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${BERTH_BUILT_HELPERS}/backends)
  install(TARGETS backend_${name} DESTINATION ${BERTH_INSTALLED_BACKENDS} COMPONENT berth-backend-${name})
endfunction()

# Most of a file's time goes on headers and templates that its neighbours need too. This is not for libraries that small
# programs link, which must be able to take one file and leave the rest.
function(berth_compile_in_batches)
  if(NOT CMAKE_UNITY_BUILD)
    set_target_properties(${ARGN} PROPERTIES UNITY_BUILD ${BERTH_UNITY} UNITY_BUILD_BATCH_SIZE 8)
  endif()
endfunction()

add_subdirectory(sdk)
add_subdirectory(core)
add_subdirectory(hosts)
add_subdirectory(plugins/common)
foreach(backend native docker oci vmm)
  string(TOUPPER ${backend} switch)
  if(BERTH_BACKEND_${switch})
    add_subdirectory(plugins/${backend})
  endif()
endforeach()
add_subdirectory(packaging)
if(BERTH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
