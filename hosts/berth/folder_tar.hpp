#pragma once

#include <berth/result.hpp>
#include <functional>

namespace berth {

/// Writes an OCI layout folder as a tar, piece by piece.
Result<> tar_oci_folder(const std::string& folder, const std::function<Result<>(std::string_view)>& send);

}  // namespace berth
