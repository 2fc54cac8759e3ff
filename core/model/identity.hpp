// Ids, names and wall-clock time.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace berth {

/// Sixteen random hexadecimal digits.
std::string new_id();
bool is_instance_id(std::string_view text);
bool is_backend_name(std::string_view text);
bool is_project_name(std::string_view text);

/// Differs after every boot of the machine.
const std::string& boot_id();

/// Since the Unix epoch.
int64_t now_ms();

}  // namespace berth
