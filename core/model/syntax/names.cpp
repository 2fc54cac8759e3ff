// SPDX-License-Identifier: Apache-2.0
#include "core/model/syntax/names.hpp"

#include <sys/random.h>
#include <unistd.h>

#include <berth/result.hpp>
#include <cerrno>
#include <cstdlib>

#include "support/text.hpp"

namespace berth {
namespace {

constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyz";
constexpr std::string_view name_characters = "abcdefghijklmnopqrstuvwxyz0123456789-_";

}  // namespace

std::string new_id() {
  for (std::string bytes(8, '\0');;) {
    // So short a read fails only on a kernel without getrandom().
    if (TEMP_FAILURE_RETRY(::getrandom(bytes.data(), bytes.size(), 0)) < 0) std::abort();
    // An id is also a host name, and glibc takes one that is all digits for a malformed address.
    if (std::string id = hex(bytes); !consists_of(id, "0123456789")) return id;
  }
}

bool is_backend_name(std::string_view text) {
  return text.size() <= 32 && consists_of(text, name_characters) && contains(letters, text.front());
}

bool is_project_name(std::string_view text) {
  return text.size() <= 63 && consists_of(text, name_characters) && text.front() != '-' && text.front() != '_';
}

bool is_volume_name(std::string_view text) {
  return text.size() <= 255 && consists_of(lower(text), cat(name_characters, ".@")) && text[0] != '.' && text[0] != '-';
}

bool is_plain_name(std::string_view text) { return text.size() <= 128 && is_volume_name(text) && !contains(text, '@'); }

}  // namespace berth
