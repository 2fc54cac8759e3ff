#pragma once

#include <future>

#include "core/node/jobs.hpp"
#include "core/node/services.hpp"

namespace berth {

/// What a node learns from how it was started, rather than from its file.
struct NodeProcess {
  std::string helper_dir;
  int64_t open_files = 0;  ///< The soft limit to give workloads.
};

/// One berthd's parts, put together. Other threads reach those that belong to the loop through ask().
class Node {
 public:
  /// Takes the data folder, loads the backends, and adopts what is running. The loop must then be run.
  static Result<std::unique_ptr<Node>> open(const NodeConfig& config, const NodeProcess& process, EventLoop& loop);
  Node(NodeConfig config, EventLoop& loop);

  /// Stops the loop once clean-ups in progress are done, or have had a moment.
  void begin_shutdown();
  /// Once the loop has stopped. Workloads go on running.
  void close();

  /// Runs `work` on the loop's thread, and waits for what it passes to its argument.
  template <class T>
  T await(std::function<void(std::function<void(T)>)> work) {
    const auto promise = std::make_shared<std::promise<T>>();
    loop_.post(
        [promise, work = std::move(work)] { work([promise](T value) { promise->set_value(std::move(value)); }); });
    return promise->get_future().get();
  }
  /// Runs `question` on the loop's thread, and waits for its answer.
  template <class Question, class T = std::invoke_result_t<Question>>
  T ask(Question question) {
    return await<T>([&question](const std::function<void(T)>& answer) { answer(question()); });
  }

  [[nodiscard]] const NodeConfig& config() const { return config_; }
  Images& images() { return *images_; }
  Registry& registry() { return registry_; }
  Instances& instances() { return *instances_; }
  Jobs& jobs() { return *jobs_; }
  Services& services() { return *services_; }
  const NodeParts& parts() { return *parts_; }
  [[nodiscard]] const std::string& id() const { return id_; }

 private:
  Result<> start(const NodeProcess& process);

  const NodeConfig config_;
  EventLoop& loop_;
  Fd lock_;
  std::string id_;
  std::unique_ptr<Store> store_;
  std::unique_ptr<Images> images_;
  Network network_;
  Registry registry_;
  std::optional<Instances> instances_;
  std::optional<Wiring> wiring_;
  Events events_;
  std::optional<NodeParts> parts_;
  std::optional<Reaper> reaper_;
  std::optional<Jobs> jobs_;
  std::optional<Services> services_;
  Deadline shutdown_;
  EventLoop::Ticket shutdown_timer_;
};

/// Loads and probes the backends as a node would, changing nothing that lasts.
Result<std::vector<BackendStatus>> check_node(const NodeConfig& config, const NodeProcess& process);

}  // namespace berth
