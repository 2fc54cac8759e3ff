// SPDX-License-Identifier: Apache-2.0
// What is fuzzed. Each target aborts if its input makes the code break a rule that the target states.
#pragma once

#include <berth/start.hpp>

#include "support/json.hpp"

namespace berth::fuzz {

struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  Strings (*seeds)();
};

extern const Target compose, dns, docker_api, docker_engine, dockerfiles, envelopes, guest, layers, references, runner;
inline const std::array<const Target*, 10> targets{&compose,   &dns,   &docker_api, &docker_engine, &dockerfiles,
                                                   &envelopes, &guest, &layers,     &references,    &runner};

void require(bool holds, std::string_view rule);
/// Takes the first byte off, as a choice among `count` things.
size_t take_choice(std::string_view& input, size_t count);
/// An input whose first byte makes that choice.
std::string with_choice(size_t choice, std::string_view rest);
/// An empty folder of this process's own, which is removed at exit.
std::string fresh_folder(std::string_view name);

/// Whatever reads as a T must, once written, read back the same.
template <class T>
std::optional<T> read_stably(const Json& json) {
  auto value = from_json<T>(json);
  if (!value) return std::nullopt;
  const std::string text = to_json(*value).text();
  const auto again = parse_as<T>(text);
  require(again && to_json(*again).text() == text, "a message reads back as it was written");
  return value.take();
}

}  // namespace berth::fuzz
