berth_add_helper(berth-keeper STATIC keeper/keeper.cpp keeper/main.cpp keeper/relay.cpp)
target_link_libraries(berth-keeper PRIVATE berth_keeper)

berth_add_helper(berth-resolver STATIC resolver/main.cpp resolver/forwarding.cpp resolver/grants.cpp)
target_link_libraries(berth-resolver PRIVATE berth_dns)

berth_add_helper(berth-plugin-runner runner/main.cpp)
target_link_libraries(berth-plugin-runner PRIVATE berth_backends)

find_package(CLI11 REQUIRED)

add_library(berth_daemon STATIC daemon/daemon_main.cpp)
target_compile_definitions(berth_daemon PRIVATE BERTH_PRIVATE_DIR="${BERTH_PRIVATE_DIR}")
target_link_libraries(berth_daemon PUBLIC berth_api berth_config berth_dial OpenSSL::SSL PRIVATE CLI11::CLI11)

add_executable(berthd berthd/main.cpp)
target_link_libraries(berthd PRIVATE berth_daemon)

file(GLOB controller_sources CONFIGURE_DEPENDS controller/*.cpp)
add_executable(berth-controller ${controller_sources})
target_link_libraries(berth-controller PRIVATE berth_daemon)

# The CLI starts once per job, and loading shared libraries would be a third of that job's time.
file(GLOB cli_sources CONFIGURE_DEPENDS berth/*.cpp)
list(FILTER cli_sources EXCLUDE REGEX "/main.cpp$")
add_library(berth_cli STATIC ${cli_sources})
foreach(library archive ssl crypto)
  find_library(STATIC_${library} lib${library}.a REQUIRED)
endforeach()
target_link_libraries(berth_cli PUBLIC berth_config PRIVATE berth_dial berth_tar_writer berth_trust)
add_executable(berth berth/main.cpp)
# libc stays shared, since looking up a host's name needs it to be.
target_link_libraries(berth PRIVATE berth_cli berth_trust berth_dial berth_tar_writer CLI11::CLI11 ${STATIC_archive} ${STATIC_ssl}
                      ${STATIC_crypto})
target_link_options(berth PRIVATE -static-libstdc++ -static-libgcc -no-pie)

install(TARGETS berth berthd berth-controller)
