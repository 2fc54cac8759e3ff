// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/base/events.hpp"
#include "core/node/docker_socket_binds.hpp"
#include "core/node/network_sync.hpp"
#include "core/policy/resources/catalog.hpp"
#include "core/runtime/strays.hpp"
#include "core/trust/trust.hpp"

namespace berth::node {

/// What jobs and services are both run with.
struct NodeParts {
  EventLoop& loop;
  Clock& clock;
  store::Store& store;
  images::Images& images;
  trust::Trust& trust;
  backends::Registry& registry;
  network::Network& network;
  runtime::Instances& instances;
  runtime::Containers& containers;
  runtime::Strays& strays;
  NetworkSync& network_sync;
  DockerSocketBinds& socket_binds;
  Events& events;
  const NodeName& name;
  const policy::Catalog& catalog;
  const std::function<void()>& changed;
  std::string log_root;
  bool shutting_down = false;  ///< The machine is, so nothing may be started.

  /// As Store::write(), but `done` runs on the loop's thread.
  void write(store::Changes changes, std::function<void(Result<>)> done) const {
    store.write(std::move(changes), [&loop = loop, done = std::move(done)](Result<> written) mutable {
      loop.post([done = std::move(done), written = std::move(written)] { done(written); });
    });
  }
};

}  // namespace berth::node
