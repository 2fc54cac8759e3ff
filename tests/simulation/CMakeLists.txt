# SPDX-License-Identifier: Apache-2.0
# Its own copy of failpoint.cpp takes the place of the library's, so that it can switch planted bugs on.
add_executable(simulation main.cpp ${PROJECT_SOURCE_DIR}/sdk/internal/failpoint.cpp)
target_link_libraries(simulation PRIVATE berth_controller berth_node OpenSSL::SSL)
target_compile_definitions(simulation PRIVATE BERTH_FAILPOINTS=1)
target_compile_options(simulation PRIVATE -O1)
set_target_properties(simulation PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_test(NAME Simulation.KeepsItsInvariants COMMAND simulation 500)
set_property(TEST Simulation.KeepsItsInvariants PROPERTY LABELS slow)

# With this failpoint, a schedule must break that invariant, or with none named any.
function(expect_caught failpoint invariant)
  add_test(NAME Simulation.Catches/${failpoint} COMMAND simulation 10000 1 ${invariant})
  set_tests_properties(Simulation.Catches/${failpoint} PROPERTIES LABELS slow ENVIRONMENT BERTH_FAILPOINT=${failpoint}
                       PASS_REGULAR_EXPRESSION "breaks \"${invariant}")
endfunction()

expect_caught(unsynced "nothing lost")
expect_caught(homeless "nothing lost")
expect_caught(uncounted "capacity never exceeded")
expect_caught(unfenced "")
expect_caught(guessing "one copy once healed")
expect_caught(unrepeated "")
