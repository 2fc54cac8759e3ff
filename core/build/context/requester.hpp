// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <atomic>

#include "core/build/context/file_tree.hpp"
#include "core/model/protocol/build.hpp"
#include "support/reader.hpp"

namespace berth::build {

/// Whoever has asked for a build. Any thread.
class Requester {
 public:
  using Answer = std::function<Result<>(Reader&)>;

  virtual ~Requester() = default;
  virtual Result<> tell(const BuildProgress& progress) = 0;
  virtual Result<> ask(const BuildQuestion& question, const Answer& read) = 0;
  /// The main context, if all of it came with the request.
  virtual std::shared_ptr<const FileTree> uploaded_context() { return nullptr; }

  /// For an answer that is brief.
  Result<std::string> ask_for_text(const BuildQuestion& question) {
    std::string text;
    BERTH_TRY(ask(question, [&text](Reader& answer) -> Result<> {
      text = BERTH_TRY(answer.rest(size_t{1} << 20));
      return {};
    }));
    return text;
  }

  std::atomic<int> steps{0};  ///< How many it has been told of.
};

}  // namespace berth::build
