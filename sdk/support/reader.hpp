// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/result.hpp>
#include <functional>
#include <span>

namespace berth {

/// Takes a stream piece by piece.
using PieceSink = std::function<Result<>(std::string_view)>;

/// A source of bytes.
class Reader {
 public:
  virtual ~Reader() = default;

  /// Waits for at least one byte. Returns 0 at the end.
  virtual Result<size_t> read(std::span<char> buffer) = 0;

  /// Fills `buffer`, unless the end comes first.
  Result<size_t> fill(std::span<char> buffer);
  /// Passes all that is left to `take`, piece by piece.
  Result<> drain(const PieceSink& take);
  /// Fails past `limit` bytes.
  Result<std::string> rest(size_t limit);
};

/// Reads an open file, which it does not own.
class FileReader : public Reader {
 public:
  /// From its current position, to its end.
  explicit FileReader(int fd) : fd_(fd) {}
  /// A part of it, leaving its position alone.
  FileReader(int fd, int64_t offset, int64_t size) : fd_(fd), offset_(offset), left_(size) {}
  Result<size_t> read(std::span<char> buffer) override;

 private:
  int fd_;
  int64_t offset_ = -1;
  int64_t left_ = 0;
};

class StringReader : public Reader {
 public:
  explicit StringReader(std::string data) : data_(std::move(data)) {}
  Result<size_t> read(std::span<char> buffer) override;

 private:
  std::string data_;
  size_t offset_ = 0;
};

}  // namespace berth
