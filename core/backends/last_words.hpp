// SPDX-License-Identifier: Apache-2.0
// When a backend crashes or exits the process that hosts it, the process says which backend and call that was.
#pragma once

#include <array>
#include <csignal>
#include <optional>
#include <string>

#include "core/backends/library_file.hpp"

namespace berth::backends {

/// Installs the handlers, once. Do it before a library is loaded, whose runtime may handle some faults itself.
void expect_crashes();

/// From now on, an end of this process inside the library that holds `address` is blamed on `backend`. It is also noted
/// in the file `record`, unless that is empty.
void watch_library(const std::string& backend, const LibraryFile& library, const void* address,
                   const std::string& record);

/// What `record` says of this build of a library, such as "SIGSEGV in start".
std::optional<std::string> recorded_crash(const std::string& record, const LibraryFile& library);

/// Marks this thread as being inside a backend. The names must outlive it.
class InsideBackend {
 public:
  InsideBackend(const std::string& backend, const char* operation);
  ~InsideBackend();
  InsideBackend(const InsideBackend&) = delete;
  InsideBackend& operator=(const InsideBackend&) = delete;

  const std::string& backend;
  const char* const operation;

 private:
  stack_t earlier_stack_{};
  std::array<char, 64 << 10> signal_stack_;  ///< For when the backend has overflowed the real one.
};

}  // namespace berth::backends
