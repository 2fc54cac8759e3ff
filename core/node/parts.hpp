#pragma once

#include "core/model/siting.hpp"
#include "core/node/events.hpp"
#include "core/runtime/containers.hpp"
#include "core/trust/trust.hpp"

namespace berth {

/// What jobs and services are both run with.
struct NodeParts {
  EventLoop& loop;
  Store& store;
  Images& images;
  Trust& trust;
  Registry& registry;
  Network& network;
  Instances& instances;
  Containers& containers;
  Events& events;
  const NodeName& name;
  const std::function<void()>& changed;
  std::string log_root;
  bool has_resolver = false;

  /// As Store::write(), but `done` runs on the loop's thread.
  void write(Changes changes, std::function<void(Result<>)> done) const {
    store.write(std::move(changes), [&loop = loop, done = std::move(done)](Result<> written) mutable {
      loop.post([done = std::move(done), written = std::move(written)] { done(written); });
    });
  }
};

}  // namespace berth
