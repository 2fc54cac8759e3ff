// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/engine/client.hpp"
#include "core/model/catalog_records.hpp"
#include "core/model/service.hpp"

namespace berth::engine {

struct Engine;

struct KnownNetwork {
  NetworkRecord record;
  bool in_use = false;
  Strings users;  ///< The keys of the services on it, as far as the caller may know them.
};

class NetworkApi {
 public:
  explicit NetworkApi(Engine& engine) : engine_(engine) {}

  Result<std::vector<KnownNetwork>> list(const Caller& caller, const std::string& project) const;
  /// With no project it belongs to none, and `spec.name` is its full name.
  Result<NetworkRecord> create(const std::string& project, NetworkSpec spec) const;
  Result<> remove(const std::string& project, const std::string& name) const;
  /// Those that the project declared, and that no service is on.
  Result<> remove_unused(const std::string& project) const;

 private:
  Engine& engine_;
};

}  // namespace berth::engine
