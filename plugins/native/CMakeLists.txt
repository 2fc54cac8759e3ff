# SPDX-License-Identifier: Apache-2.0
berth_add_own_backend(native backend.cpp launcher_program.cpp)
target_link_libraries(backend_native PRIVATE berth_plugins_common PkgConfig::SECCOMP)

berth_add_helper(berth-init berth-backend-native STATIC init.cpp)
target_link_libraries(berth-init PRIVATE berth_plugins_common)
add_dependencies(backend_native berth-init)
