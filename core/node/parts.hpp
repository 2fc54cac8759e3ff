#pragma once

#include "core/node/events.hpp"
#include "core/node/instances.hpp"

namespace berth {

/// What jobs and services are both run with.
struct NodeParts {
  EventLoop& loop;
  Store& store;
  Images& images;
  Registry& registry;
  Network& network;
  Instances& instances;
  Events& events;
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
