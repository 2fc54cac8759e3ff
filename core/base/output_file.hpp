// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/fd.hpp>
#include <string>

namespace berth {

/// Where a command writes a file that its user named.
///
/// A regular file is replaced only by finish(), whole, and keeps its owner and mode; until then nothing of the new one
/// outlasts the program. A link leads to the file that is replaced. A device, a FIFO or a path such as /dev/stdout is
/// written through. A program has at most one of these at a time.
class OutputFile {
 public:
  /// "-" is standard output.
  static Result<std::unique_ptr<OutputFile>> open(const std::string& path);
  OutputFile() = default;
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  [[nodiscard]] int fd() const { return file_.get(); }
  /// Returns once it is on disk.
  Result<> finish();

 private:
  Result<> open_through(const std::string& path, mode_t type);
  Result<> open_beside(const std::string& path);
  /// From here a signal that ends the program removes that file.
  void choose_temporary_name();

  Fd file_;
  std::string target_;     ///< Empty when it is written through.
  std::string temporary_;  ///< Empty while the new file has no name.
};

}  // namespace berth
