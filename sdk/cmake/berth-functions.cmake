# berth_add_backend(NAME [NO_INSTALL] SOURCE...)
#
# Makes the target backend_NAME, which builds libbackend_NAME.so with the entry point as its only export, and installs it
# in BERTH_BACKEND_DIR.
function(berth_add_backend name)
  cmake_parse_arguments(PARSE_ARGV 1 backend NO_INSTALL "" "")
  add_library(backend_${name} MODULE ${backend_UNPARSED_ARGUMENTS})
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
