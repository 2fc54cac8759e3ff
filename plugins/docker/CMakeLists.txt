# SPDX-License-Identifier: Apache-2.0
# A library, so that the unit tests can link it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp containers/*.cpp engine/*.cpp files/*.cpp)
list(FILTER sources EXCLUDE REGEX "/backend.cpp$")
add_library(berth_docker STATIC ${sources})
target_link_libraries(berth_docker PUBLIC berth_plugins_common PRIVATE berth_dial berth_tar_writer OpenSSL::SSL LibArchive::LibArchive)
berth_compile_in_batches(berth_docker)

berth_add_own_backend(docker backend.cpp)
target_link_libraries(backend_docker PRIVATE berth_docker)

berth_add_helper(berth-docker-init berth-backend-docker STATIC init/main.cpp)
target_include_directories(berth-docker-init PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(berth-docker-init PRIVATE berth_support)

berth_add_helper(berth-docker-watchdog berth-backend-docker watchdog/main.cpp)
target_link_libraries(berth-docker-watchdog PRIVATE berth_docker)
add_dependencies(backend_docker berth-docker-init berth-docker-watchdog)
