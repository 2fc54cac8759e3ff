// SPDX-License-Identifier: Apache-2.0
// From a resolved Compose file to berth's spec. A key with no reader is refused, so none is ever ignored.
#pragma once

#include "core/config/compose/compose.hpp"

namespace berth::config::compose {

using Readers = std::map<std::string, Yaml::Visit>;

/// Reads the keys of one service, network, volume, secret or config. It goes on past a key that it cannot honour.
class KeyReader {
 public:
  /// `kind` is a word such as "service". What cannot be honoured is added to `refusals`.
  KeyReader(std::string_view kind, const Yaml& subject, Strings& refusals)
      : kind_(kind), subject_(subject), refusals_(refusals) {}

  /// The place of `node`, the subject and the key, for the start of a message.
  [[nodiscard]] std::string about(const Yaml& node) const;
  [[nodiscard]] Error refuse(const Yaml& node, const auto&... why) const { return invalid(about(node), why...); }
  /// Notes a failure, if it is one.
  void note(const Result<>& outcome) const;

  /// Gives each member to its reader. One with no reader is refused, unless its value asks for nothing.
  void read(const Yaml& map, const Readers& readers) const;
  [[nodiscard]] Yaml::Visit nested(Readers readers) const;
  /// Reads each item of a list, or member of a map.
  [[nodiscard]] Yaml::Visit each(Yaml::Visit read_one) const;
  /// For a key that berth can honour only with one of these values, which spaces separate.
  [[nodiscard]] Yaml::Visit one_of(const char* values, std::string* target = nullptr) const;

 private:
  std::string_view kind_;
  const Yaml& subject_;
  Strings& refusals_;
};

/// A service on its way into `spec`.
struct ServiceReader : KeyReader {
  ServiceReader(const ComposeProject& whole, const Yaml& own, RunnableProject& result, Strings& refusals)
      : KeyReader("service", own, refusals), project(whole), service(own), out(result) {}

  void warn(const Yaml& node, const auto&... parts) { out.warnings.push_back(cat(about(node), parts...)); }
  Yaml::Visit by(Result<> (*read_all)(ServiceReader&, const Yaml&)) {
    return [this, read_all](const Yaml& node) { return read_all(*this, node); };
  }
  /// The service that a value such as service:db or container:shop-db-1 names. This one then depends on it.
  Result<std::string> other_service(const Yaml& node, std::string_view kind, std::string_view name);

  const ComposeProject& project;
  const Yaml& service;
  RunnableProject& out;
  ServiceSpec& spec = out.spec.services[service.key];
  size_t file_bytes = 0;  ///< Of its secrets and configs. Once they are more than a request holds, no more are read.
  std::string last_port_place;
};

/// For a key that is read elsewhere, or that has no effect on Docker either.
inline Result<> ignore(const Yaml& /*node*/) { return {}; }
/// Adds `ignore` for each of these keys, which spaces separate.
Readers ignoring(std::string_view keys, Readers readers = {});
/// From -1 up.
Result<int64_t> number(const Yaml& node);
/// An amount of which -1 means no limit, and so becomes zero.
Result<int64_t> limit(const Yaml& node);
Result<int> count(const Yaml& node);
Result<int64_t> milliseconds(const Yaml& node);
Result<int64_t> millicores(const Yaml& node);
Result<bool> is_true(const Yaml& node);
/// Without the members that have no value.
Result<StringMap> string_map(const Yaml& node);

/// Of one of the project's secrets or configs.
Result<std::string> content_of(const ComposeProject& project, const Yaml& source);
Result<Ulimit> ulimit_of(const Yaml& node);

// The groups of a service's keys. Each `complete` does what depends on several keys, once all are read.
Readers process_readers(ServiceReader& reader);
Readers mount_readers(ServiceReader& reader);
Readers network_readers(ServiceReader& reader);
Readers deploy_readers(ServiceReader& reader);
void read_build(ServiceReader& reader);
void complete_network(ServiceReader& reader);
void complete_limits(ServiceReader& reader);

// The top-level sections. They are read before the services.
void declare_networks(const ComposeProject& project, RunnableProject& out, Strings& refusals);
void declare_volumes(const ComposeProject& project, ProjectSpec& spec, Strings& refusals);
void check_file_sources(const ComposeProject& project, Strings& refusals);
/// The keys that networks and volumes have in common.
Readers declaration_readers(const ComposeProject& project, const Yaml& node, Declaration& declaration);

}  // namespace berth::config::compose
