// SPDX-License-Identifier: Apache-2.0
// Ids and names.
#pragma once

#include <string>
#include <string_view>

namespace berth {

/// Sixteen random hexadecimal digits, with a letter among them.
std::string new_id();
bool is_backend_name(std::string_view text);
bool is_project_name(std::string_view text);
/// For services, networks and volumes. It is safe as a file name.
bool is_plain_name(std::string_view text);
/// A plain name, or one that the node made up for a replica's own volume.
bool is_volume_name(std::string_view text);

}  // namespace berth
