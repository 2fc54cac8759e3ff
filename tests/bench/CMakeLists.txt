# SPDX-License-Identifier: Apache-2.0
berth_add_backend(idle NO_INSTALL idle.cpp)
add_executable(placement-time placement_time.cpp)
target_link_libraries(placement-time PRIVATE berth_policy)
set_target_properties(backend_idle placement-time PROPERTIES EXCLUDE_FROM_ALL ON
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
