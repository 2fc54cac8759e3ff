// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <memory>

#include "support/reader.hpp"

namespace berth::images {

enum class Compression { none, gzip, zstd, xz, bzip2 };

/// By the first ten bytes. Media types are often wrong about it.
Compression sniff_compression(std::string_view start);

/// Reads `source` decoded, through every member, frame or stream.
Result<std::unique_ptr<Reader>> decompress(Reader& source);

}  // namespace berth::images
