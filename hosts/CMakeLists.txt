# SPDX-License-Identifier: Apache-2.0
berth_add_helper(berth-keeper berth LEAN keeper/journal.cpp keeper/keeper.cpp keeper/main.cpp keeper/relay.cpp)
target_link_libraries(berth-keeper PRIVATE berth_keeper)

file(GLOB resolver_sources CONFIGURE_DEPENDS resolver/*.cpp)
berth_add_helper(berth-resolver berth-node LEAN ${resolver_sources})
target_link_libraries(berth-resolver PRIVATE berth_dns)

file(GLOB relay_sources CONFIGURE_DEPENDS relay/*.cpp)
berth_add_helper(berth-relay berth-node LEAN ${relay_sources})
target_link_libraries(berth-relay PRIVATE berth_model)

berth_add_helper(berth-holder berth-node LEAN holder/main.cpp)
target_link_libraries(berth-holder PRIVATE berth_base)

berth_add_helper(berth-workloads berth-node LEAN workloads/main.cpp)
target_link_libraries(berth-workloads PRIVATE berth_base)

berth_add_helper(berth-plugin-runner berth runner/main.cpp)
target_link_libraries(berth-plugin-runner PRIVATE berth_backends)

file(GLOB_RECURSE checker_sources CONFIGURE_DEPENDS checker/*.cpp)
berth_add_helper(berth-plugin-check berth ${checker_sources})
target_link_libraries(berth-plugin-check PRIVATE berth_backends berth_config berth_container berth_tar_writer LibArchive::LibArchive)
file(RELATIVE_PATH manual ${BERTH_FULL_HELPERS} ${CMAKE_INSTALL_FULL_DOCDIR})
set_source_files_properties(checker/main.cpp PROPERTIES COMPILE_DEFINITIONS BERTH_HELPERS_TO_MANUAL="${manual}")
berth_add_helper(berth-check-workload berth STATIC ${PROJECT_SOURCE_DIR}/sdk/conformance/workload.c)
add_dependencies(berth-plugin-check berth-check-workload berth-keeper berth-plugin-runner)

berth_add_helper(berth-doctor berth-node doctor/diagnosis.cpp doctor/kernel_features.cpp doctor/main.cpp doctor/traffic.cpp)
target_link_libraries(berth-doctor PRIVATE berth_node berth_config berth_container)

find_package(CLI11 REQUIRED)

add_library(berth_daemon STATIC daemon/daemon_main.cpp daemon/restoring.cpp daemon/served_node.cpp)
target_link_libraries(berth_daemon PUBLIC berth_api berth_node berth_config berth_dial OpenSSL::SSL PRIVATE CLI11::CLI11)

add_executable(berthd berthd/backups.cpp berthd/main.cpp berthd/stop_workloads.cpp)
target_link_libraries(berthd PRIVATE berth_daemon)

file(GLOB controller_sources CONFIGURE_DEPENDS controller/*.cpp)
add_executable(berth-controller ${controller_sources})
target_link_libraries(berth-controller PRIVATE berth_daemon berth_controller)

file(GLOB front_sources CONFIGURE_DEPENDS berth/front/*.cpp)
list(FILTER front_sources EXCLUDE REGEX "/main.cpp$")
add_library(berth_front STATIC ${front_sources})
target_link_libraries(berth_front PUBLIC berth_model PRIVATE CLI11::CLI11)
add_executable(berth berth/front/main.cpp)
target_link_libraries(berth PRIVATE berth_front)
berth_link_statically(berth LEAN)

file(GLOB cli_sources CONFIGURE_DEPENDS berth/*.cpp)
berth_add_helper(berth-cli berth ${cli_sources})
set_source_files_properties(berth/command.cpp berth/main.cpp berth/front/grammar.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_property(SOURCE berth/local_commands.cpp PROPERTY COMPILE_DEFINITIONS BERTH_HELPERS_TO_BACKENDS="${BERTH_HELPERS_TO_BACKENDS}")
target_link_libraries(berth-cli PRIVATE berth_front berth_config berth_dockerfile berth_trust berth_dial berth_tar_writer CLI11::CLI11
                      LibArchive::LibArchive OpenSSL::SSL)
add_dependencies(berth berth-cli)

berth_compile_in_batches(berth-controller berth_front berth-cli berth-plugin-check berth-doctor berthd berth-resolver
                         berth-relay)
install(TARGETS berth COMPONENT berth)
install(TARGETS berthd COMPONENT berth-node)
install(TARGETS berth-controller COMPONENT berth-controller)
