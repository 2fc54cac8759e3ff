// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "support/reader.hpp"

namespace berth::images {

/// Makes a stream, and passes it to its argument piece by piece.
using StreamWriter = std::function<Result<>(const PieceSink&)>;

/// Passes what `write` makes on to `send` as gzip, which every engine and registry reads. It favours speed over size.
Result<> gzip(const StreamWriter& write, const PieceSink& send);

}  // namespace berth::images
