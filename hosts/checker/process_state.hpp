// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>

namespace berth::checker {

/// What a library shares with the whole process that loads it, and with the thread that calls it.
class ProcessState {
 public:
  /// As the calling thread has it now.
  ProcessState();

  /// What the calling thread now has otherwise, such as "the environment (LANG)".
  [[nodiscard]] Strings changes() const;

 private:
  void note_signals();
  void note_kernel_files();

  std::map<std::string, StringMap> parts_;  ///< By what they are, and then by name if there are several.
};

}  // namespace berth::checker
