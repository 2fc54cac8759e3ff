// SPDX-License-Identifier: Apache-2.0
#include "package.hpp"

#include "support/text.hpp"

namespace berth::wasm {
namespace {

std::string toml_string(std::string_view text) {
  constexpr std::string_view hex = "0123456789abcdef";
  std::string quoted = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool is_plain = byte >= ' ' && byte != 0x7f && letter != '"' && letter != '\\';
    quoted += is_plain ? std::string(1, letter) : cat("\\u00", hex[byte / 16], hex[byte % 16]);
  }
  return quoted + '"';
}

}  // namespace

std::string manifest_for(const Plan& plan) {
  Strings env;
  for (const std::string& variable : plan.env) env.push_back(toml_string(variable));
  return cat("[[module]]\nname = 'main'\nabi = 'wasi'\nsource = ", toml_string(module_file), '\n',
             "[[command]]\nmodule = 'main'\nrunner = 'wasi'\nname = ", toml_string(plan.argv.front()), '\n',
             "[command.annotations.wasi]\nenv = [", join(env), "]\n",  //
             "[fs]\n'/' = ", toml_string(top_folder), '\n');
}

}  // namespace berth::wasm
