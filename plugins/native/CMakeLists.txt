berth_add_own_backend(native backend.cpp launcher_program.cpp shared_namespaces.cpp volumes.cpp)
target_include_directories(backend_native PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(backend_native PRIVATE berth_container PkgConfig::SECCOMP)

berth_add_helper(berth-init berth-backend-native STATIC init.cpp)
target_link_libraries(berth-init PRIVATE berth_container)
add_dependencies(backend_native berth-init)
