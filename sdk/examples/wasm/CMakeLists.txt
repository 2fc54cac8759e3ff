# SPDX-License-Identifier: Apache-2.0
cmake_minimum_required(VERSION 3.25)
project(berth-backend-wasm VERSION 0.1.0 LANGUAGES CXX)

find_package(berth REQUIRED)

berth_add_backend(wasm ABI 1.1 backend.cpp)
target_link_libraries(backend_wasm PRIVATE berth::support)

berth_add_backend_program(berth-wasm-launcher launcher.cpp package.cpp)
