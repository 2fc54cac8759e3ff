// SPDX-License-Identifier: Apache-2.0
// Finds a node's containers among its services. It is all for the loop's thread, but for what says otherwise.
#pragma once

#include "core/engine/container_api.hpp"
#include "core/node/node.hpp"

namespace berth::node {

/// Good until the loop goes on.
struct ContainerPlace {
  policy::Service& service;
  policy::Replica* replica;  ///< Its newest instance's. Null if a standalone container has had none.

  [[nodiscard]] const std::string& id() const { return replica != nullptr ? replica->container : service.record.name; }
  [[nodiscard]] const Version& version() const {
    return replica != nullptr ? service.version(replica->revision) : service.record.current;
  }
  [[nodiscard]] bool is_running() const { return replica != nullptr && replica->live() && replica->started_ms != 0; }
  [[nodiscard]] std::string name() const;
  /// Tells listeners what has happened to it.
  void announce(Node& node, std::string action, StringMap more = {}) const;
};

std::vector<ContainerPlace> all_containers(Node& node);
Result<ContainerPlace> locate(Node& node, const std::string& id);
/// As ContainerApi::find().
Result<ContainerPlace> locate_by_text(Node& node, const std::string& text);
/// Fails unless it is standalone, and is not being removed. `refused` is what a service's container cannot be.
Result<ContainerPlace> locate_standalone(Node& node, const std::string& id, std::string_view refused);
/// Fails unless it runs, and its backend has that operation.
Result<ContainerPlace> locate_running(Node& node, const std::string& id, std::string_view operation);
Result<> check_operation(Node& node, const std::string& backend, std::string_view operation);

engine::Container describe(Node& node, const ContainerPlace& place);

/// Hears what happens to one container, for a thread that may wait.
class ContainerWatch {
 public:
  static Result<ContainerWatch> begin(Node& node, const std::string& id);
  /// It is readable when there may be something to take().
  [[nodiscard]] int news() const { return listener_->ready.fd(); }
  Result<ResourceEvents::Batch> take() { return events_.take(*listener_); }
  /// Waits for news, but not for long, since not every change is an event. Fails if the client leaves.
  Result<ResourceEvents::Batch> next(const engine::Client& client);

 private:
  ContainerWatch(ResourceEvents& events, std::shared_ptr<ResourceEvents::Listener> listener)
      : events_(events), listener_(std::move(listener)) {}

  ResourceEvents& events_;
  std::shared_ptr<ResourceEvents::Listener> listener_;
};

}  // namespace berth::node
