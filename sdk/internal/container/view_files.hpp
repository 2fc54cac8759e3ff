// SPDX-License-Identifier: Apache-2.0
// The operations on a container's files, once there is a view of them. The requests' own descriptors are not used.
#pragma once

#include "internal/container/root_changes.hpp"
#include "support/reader.hpp"

namespace berth::container {

Result<FileStatus> stat_in_view(int root, const std::string& path);
Result<> read_from_view(int root, const RootRead& request, const PieceSink& send);
Result<> write_to_view(int root, const RootWrite& request, Reader& tar);
/// Of the changes that `find` reports.
Result<> write_layer(const std::function<Result<>(const ChangeSink&)>& find, const PieceSink& send);

}  // namespace berth::container
