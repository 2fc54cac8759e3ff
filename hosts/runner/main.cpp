// SPDX-License-Identifier: Apache-2.0
#include "core/backends/runner.hpp"

int main(int argc, char** argv) { return berth::backends::run_runner({argv + 1, argv + argc}); }
