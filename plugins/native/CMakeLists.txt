berth_add_backend(native ${BERTH_PRIVATE_DIR}/backends backend.cpp launcher_program.cpp volumes.cpp)
target_include_directories(backend_native PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(backend_native PRIVATE berth_container PkgConfig::SECCOMP)
install(TARGETS backend_native DESTINATION ${BERTH_PRIVATE_DIR}/backends)

berth_add_helper(berth-init STATIC init.cpp)
target_link_libraries(berth-init PRIVATE berth_container)
