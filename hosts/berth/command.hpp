// SPDX-License-Identifier: Apache-2.0
// How a command declares its grammar. CLI11 is slow to compile, so the commands' own files see only this.
#pragma once

#include "hosts/berth/front/commands.hpp"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace berth {

/// What the whole command line shares.
struct Invocation {
  std::string host;
  std::string project;
  std::function<Exit()> action;  ///< That of the command that was named.
  std::vector<std::shared_ptr<void>> values;
};

class Option {
 public:
  explicit Option(CLI::Option* option) : option_(option) {}

  Option required() const;
  Option one_of(const Strings& choices) const;
  Option positive() const;
  Option needs(const char* other) const;
  Option excludes(const char* other) const;
  /// Its value may be left out, and is then this.
  Option or_alone(const char* value) const;

 private:
  CLI::Option* option_;
};

/// A value that is given to a flag or an argument must outlive the command line, as those of keep() do.
class Command {
 public:
  using Action = std::function<Exit(const Client&)>;

  Command(CLI::App& app, Invocation& invocation) : app_(&app), invocation_(&invocation) {}

  Command add(const std::string& name, const std::string& purpose, const Strings& examples, Action action) const;
  /// One that needs no daemon.
  Command add_local(const std::string& name, const std::string& purpose, const Strings& examples,
                    const std::function<Exit()>& action) const;
  /// One that only holds others.
  Command add_group(const std::string& name, const std::string& purpose, const Strings& examples) const;
  /// One that it has already.
  Command operator[](const std::string& name) const;
  void alias(const std::string& name) const;
  /// Sentences for its help, before and after its examples.
  void explain(const std::string& before, const std::string& after = {}) const;

  template <class Value>
  [[nodiscard]] Value& keep() const {
    return *static_cast<Value*>(invocation_->values.emplace_back(std::make_shared<Value>()).get());
  }

  Option flag(const char* names, bool& value, const char* meaning) const;
  /// It takes one value each time that it is given.
  Option option(const char* names, std::string& value, const char* type, const char* meaning) const;
  Option option(const char* names, Strings& values, const char* type, const char* meaning) const;
  Option option(const char* names, int64_t& value, const char* type, const char* meaning) const;
  Option argument(const char* name, std::string& value, const char* meaning) const;
  Option argument(const char* name, Strings& values, const char* meaning) const;
  Option argument(const char* name, int64_t& value, const char* meaning) const;

  [[nodiscard]] CLI::App& app() const { return *app_; }
  [[nodiscard]] Invocation& invocation() const { return *invocation_; }

 private:
  CLI::App* app_;
  Invocation* invocation_;
};

std::string format_examples(const Strings& lines);

}  // namespace berth
