# SPDX-License-Identifier: Apache-2.0
cmake_minimum_required(VERSION 3.25)
project(berth-backend-bubblewrap VERSION 0.1.0 LANGUAGES CXX)

find_package(berth REQUIRED)

berth_add_backend(bubblewrap backend.cpp trial.cpp)
target_link_libraries(backend_bubblewrap PRIVATE berth::support)

berth_add_backend_program(berth-bubblewrap-launcher launcher.cpp command.cpp)
berth_add_backend_program(berth-bubblewrap-init STATIC init.cpp)
target_link_libraries(berth-bubblewrap-init PRIVATE berth::container)
