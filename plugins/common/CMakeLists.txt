# SPDX-License-Identifier: Apache-2.0
# What berth's own backends share: the launcher of a Linux container, and its plan.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(berth_plugins_common STATIC ${sources})
target_include_directories(berth_plugins_common PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(berth_plugins_common PUBLIC berth_container)
