# SPDX-License-Identifier: Apache-2.0
# What ctest runs needs neither root nor an install. tests/run adds the system tests.
find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
list(FILTER unit_sources EXCLUDE REGEX "/(docker|seccomp|vmm)_test.cpp$")
add_executable(unit-tests ${unit_sources})
if(BERTH_BACKEND_DOCKER)
  target_sources(unit-tests PRIVATE unit/docker_test.cpp)
  target_link_libraries(unit-tests PRIVATE berth_docker)
endif()
if(BERTH_BACKEND_DOCKER AND BERTH_BACKEND_VMM)
  target_sources(unit-tests PRIVATE unit/vmm_test.cpp)
  target_link_libraries(unit-tests PRIVATE berth_vmm_host)
  add_subdirectory(fuzz)
endif()
if(TARGET PkgConfig::SECCOMP)
  target_sources(unit-tests PRIVATE unit/seccomp_test.cpp)
  target_link_libraries(unit-tests PRIVATE berth_container PkgConfig::SECCOMP)
endif()
target_link_libraries(unit-tests PRIVATE berth_api berth_node berth_front berth_config LibArchive::LibArchive OpenSSL::SSL GTest::gtest_main)
berth_compile_in_batches(unit-tests)
target_compile_definitions(unit-tests PRIVATE BERTH_HELPERS="${BERTH_BUILT_HELPERS}" BERTH_OLDEST_HOST_MINOR=BERTH_ABI_MINOR)
target_link_options(unit-tests PRIVATE LINKER:--no-as-needed)  # berth_dial may come after OpenSSL.
target_compile_options(unit-tests PRIVATE -O0 -U_FORTIFY_SOURCE)
set_target_properties(unit-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(unit-tests berth-keeper write-schemas)
gtest_discover_tests(unit-tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 60)

add_test(NAME Schemas.MatchTheirStructs
         COMMAND sh -c "rm -rf schemas && \"$0\" schemas && diff -r schemas \"$1\""
                 $<TARGET_FILE:write-schemas> ${PROJECT_SOURCE_DIR}/sdk/schemas)
add_test(NAME Manual.ListsTheCommandsAsTheyAre
         COMMAND sh -c "\"$0\" __markdown | diff \"$1\" - || ! echo 'To update the page, build the target cli-reference.'"
                 $<TARGET_FILE:berth> ${PROJECT_SOURCE_DIR}/docs/reference/cli.md)

add_test(NAME Manual.HasTheManPageAsItIs
         COMMAND sh -c "\"$0\" __man | diff \"$1\" - || ! echo 'To update the page, build the target cli-reference.'"
                 $<TARGET_FILE:berth> ${PROJECT_SOURCE_DIR}/packaging/man/berth.1)

add_executable(write-routes tools/write_routes.cpp)
target_link_libraries(write-routes PRIVATE berth_api)
set_target_properties(write-routes PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(read-dockerfile EXCLUDE_FROM_ALL tools/read_dockerfile.cpp)
target_link_libraries(read-dockerfile PRIVATE berth_dockerfile)
set_target_properties(read-dockerfile PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_subdirectory(bench)
add_subdirectory(simulation)

if(BERTH_BACKEND_DOCKER AND BERTH_BACKEND_VMM)
  add_executable(write-formats frozen/write_formats.cpp)
  target_link_libraries(write-formats PRIVATE berth_model)
  target_compile_options(write-formats PRIVATE -O0 -U_FORTIFY_SOURCE)
  set_target_properties(write-formats PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/plugins)
foreach(fault no_entry wrong_abi future_host no_name bad_codes no_destroy crash_on_load hang_on_load unresolved
              second_export misspelt)
  berth_add_backend(${fault} NO_INSTALL plugins/faulty.c)
  target_compile_definitions(backend_${fault} PRIVATE FAULT_${fault} NAME="${fault}")
endforeach()
set_target_properties(backend_no_entry backend_unresolved backend_second_export PROPERTIES LINK_OPTIONS "")

berth_add_backend(flawed NO_INSTALL plugins/flawed.c)
berth_add_backend(flawed_apart NO_INSTALL plugins/flawed.c)
target_compile_definitions(backend_flawed_apart PRIVATE IN_A_RUNNER)
target_compile_options(backend_flawed PRIVATE -g -O0 -U_FORTIFY_SOURCE)  # For the tests of backtraces.
berth_add_backend(talker NO_INSTALL plugins/talker.cpp)
target_link_libraries(backend_talker PRIVATE berth_support)
berth_add_backend(unruly NO_INSTALL plugins/unruly.cpp)
berth_add_backend(raw NO_INSTALL plugins/raw.cpp)
berth_add_backend(scripted NO_INSTALL plugins/scripted.cpp)
target_link_libraries(backend_scripted PRIVATE berth_support)

# The SDK's Wasm example, in a plugin folder of its own. test_sdk.py builds it from an installation.
set(wasm ${PROJECT_SOURCE_DIR}/sdk/examples/wasm)
berth_add_backend(wasm NO_INSTALL ${wasm}/backend.cpp)
add_executable(berth-wasm-launcher ${wasm}/launcher.cpp ${wasm}/package.cpp)
foreach(target backend_wasm berth-wasm-launcher)
  target_link_libraries(${target} PRIVATE berth_support)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/wasm
                                             RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/wasm)
endforeach()

# Programs that run inside workloads.
add_executable(syscalls plugins/syscalls.c)
add_executable(udp-echo plugins/udp_echo.c)
add_executable(unix-http plugins/unix_http.c)
set_target_properties(syscalls udp-echo unix-http PROPERTIES LINK_OPTIONS -static RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# These are built by the system tests, or by a script. Here they only give the linter their flags.
file(GLOB outside_sources CONFIGURE_DEPENDS ../sdk/examples/bubblewrap/*.cpp ../sdk/templates/cpp/*.cpp
     ../sdk/templates/go/berth/*.c sanitize/*.c)
add_library(out-of-tree OBJECT EXCLUDE_FROM_ALL ${outside_sources})
set_target_properties(out-of-tree PROPERTIES UNITY_BUILD OFF)
target_link_libraries(out-of-tree PRIVATE berth_support)
target_compile_definitions(out-of-tree PRIVATE BERTH_REPORTS="reports" BERTH_OLDEST_HOST_MINOR=BERTH_ABI_MINOR)
