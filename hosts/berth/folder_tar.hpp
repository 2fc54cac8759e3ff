#pragma once

#include "support/reader.hpp"

namespace berth {

/// Writes an OCI layout folder as a tar, piece by piece.
Result<> tar_oci_folder(const std::string& folder, const PieceSink& send);

}  // namespace berth
