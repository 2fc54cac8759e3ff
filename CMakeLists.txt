cmake_minimum_required(VERSION 3.25)
project(berth VERSION 0.1.0 LANGUAGES C CXX)

option(BERTH_WERROR "Treat warnings as errors" OFF)
option(BERTH_TESTS "Build the tests" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Structs are often initialised in part, on purpose.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffunction-sections -fdata-sections)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlapping copies inside std::string that cannot happen.
  add_compile_options(-Wno-restrict)
endif()
if(BERTH_WERROR)
  add_compile_options(-Werror)
endif()
add_link_options(LINKER:--gc-sections LINKER:--as-needed)

# Programs find plugins and helpers relative to themselves, so the build tree has the shape of an installed one.
set(BERTH_PRIVATE_DIR lib/berth)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(Boost 1.81 REQUIRED)
find_package(LibArchive REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/reader.h REQUIRED)

# A program that berth runs itself. STATIC suits those that run once per instance: no loader, and few pages.
function(berth_add_helper name)
  cmake_parse_arguments(PARSE_ARGV 1 helper STATIC "" "")
  add_executable(${name} ${helper_UNPARSED_ARGUMENTS})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${BERTH_PRIVATE_DIR})
  if(helper_STATIC)
    target_link_options(${name} PRIVATE -static)
  endif()
  install(TARGETS ${name} DESTINATION ${BERTH_PRIVATE_DIR})
endfunction()

add_subdirectory(sdk)
add_subdirectory(core)
add_subdirectory(hosts)
add_subdirectory(plugins/native)
add_subdirectory(plugins/docker)
if(BERTH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
