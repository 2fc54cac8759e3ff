pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)

berth_add_backend(native ${BERTH_PRIVATE_DIR}/backends backend.cpp cgroups.cpp device_rules.cpp launcher_program.cpp
                  privileges.cpp seccomp_filter.cpp volumes.cpp)
target_include_directories(backend_native PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(backend_native PRIVATE berth_support PkgConfig::SECCOMP)
install(TARGETS backend_native DESTINATION ${BERTH_PRIVATE_DIR}/backends)

berth_add_helper(berth-init STATIC launcher/confinement.cpp launcher/main.cpp launcher/root.cpp
                 launcher/system_mounts.cpp launcher/user_mounts.cpp launcher/volume_seed.cpp)
target_include_directories(berth-init PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(berth-init PRIVATE berth_support)
