// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <random>
#include <stdexcept>

#include "support/files.hpp"

namespace berth {

/// The value, or else the test fails with the error's message.
template <class T>
T ok(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return result.take();
}

template <class T>
testing::AssertionResult fails_with(const Result<T>& result, std::string_view text) {
  if (result) return testing::AssertionFailure() << "it succeeded";
  if (result.error().message.find(text) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "it said: " << result.error().message;
}

class TemporaryFolder {
 public:
  TemporaryFolder() {
    if (::mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make a temporary folder");
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { (void)remove_tree(path_); }

  std::string operator/(std::string_view name) const { return cat(path_, '/', name); }
  [[nodiscard]] Fd open() const { return ok(open_file(path_, O_PATH | O_DIRECTORY)); }

 private:
  std::string path_ = testing::TempDir() + "berth-XXXXXX";
};

/// The same choices on every run.
class Dice {
 public:
  size_t below(size_t limit) { return engine_() % limit; }
  template <class List>
  auto pick(const List& list) {
    return list[below(list.size())];
  }
  /// Up to `most` of the pieces, joined.
  std::string text(const std::vector<std::string>& pieces, size_t most) {
    std::string joined;
    for (size_t count = below(most + 1); count > 0; --count) joined += pick(pieces);
    return joined;
  }

 private:
  std::mt19937_64 engine_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp)
};

}  // namespace berth
