# SPDX-License-Identifier: Apache-2.0
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(main|seeded_test).cpp$")
add_library(fuzz_targets STATIC ${sources})
target_compile_definitions(fuzz_targets PRIVATE BERTH_SOURCE="${PROJECT_SOURCE_DIR}")
target_compile_options(fuzz_targets PRIVATE -O0 -U_FORTIFY_SOURCE)
target_link_libraries(fuzz_targets PUBLIC berth_api berth_backends berth_config berth_docker berth_vmm_channel berth_vmm_devices
                      LibArchive::LibArchive OpenSSL::SSL)
berth_compile_in_batches(fuzz_targets)

target_sources(unit-tests PRIVATE seeded_test.cpp)
target_link_libraries(unit-tests PRIVATE fuzz_targets)

# tests/fuzz/run builds this, with clang.
add_executable(fuzzer EXCLUDE_FROM_ALL main.cpp)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer LINKER:--no-as-needed)
