# SPDX-License-Identifier: Apache-2.0
# berth_add_backend(NAME [NO_INSTALL] [ABI 1.MINOR] SOURCE...)
#
# Makes the target backend_NAME, which builds libbackend_NAME.so with the entry point as its only export, and installs it
# in BERTH_BACKEND_DIR. ABI is the oldest that a host may have, 1.0 by default. For a package's dependency, it is written
# to backend_NAME.abi at the top of the build folder.
function(berth_add_backend name)
  cmake_parse_arguments(PARSE_ARGV 1 backend NO_INSTALL ABI "")
  if(NOT DEFINED backend_ABI)
    set(backend_ABI 1.0)
  endif()
  if(NOT backend_ABI MATCHES "^1\\.(0|[1-9][0-9]*)$")
    message(FATAL_ERROR "berth_add_backend(${name}): the ABI \"${backend_ABI}\" is not of the form 1.MINOR")
  endif()
  add_library(backend_${name} MODULE ${backend_UNPARSED_ARGUMENTS})
  target_compile_definitions(backend_${name} PRIVATE BERTH_OLDEST_HOST_MINOR=${CMAKE_MATCH_1})
  file(GENERATE OUTPUT ${CMAKE_BINARY_DIR}/backend_${name}.abi CONTENT "${backend_ABI}\n")
  target_link_libraries(backend_${name} PRIVATE berth::backend)
  if(CMAKE_CXX_COMPILER_LOADED)
    target_compile_features(backend_${name} PRIVATE cxx_std_20)
  endif()
  target_link_options(backend_${name} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/backend.map
                      LINKER:-z,defs LINKER:-z,nodelete)
  if(NOT backend_NO_INSTALL)
    install(TARGETS backend_${name} DESTINATION ${BERTH_BACKEND_DIR})
  endif()
endfunction()

# berth_add_backend_program(NAME [STATIC] SOURCE...)
#
# Makes a program that a backend starts, linked with berth::support, and installs it where find_helper() looks. One that
# runs among an image's files must be STATIC.
function(berth_add_backend_program name)
  cmake_parse_arguments(PARSE_ARGV 1 program STATIC "" "")
  add_executable(${name} ${program_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE berth::support)
  target_link_options(${name} PRIVATE LINKER:--gc-sections $<$<BOOL:${program_STATIC}>:-static-pie>)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  install(TARGETS ${name} DESTINATION ${BERTH_BACKEND_DIR})
endfunction()
