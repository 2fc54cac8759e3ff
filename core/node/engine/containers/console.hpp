// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>
#include <condition_variable>
#include <list>
#include <thread>

#include "core/engine/client.hpp"
#include "support/files.hpp"

namespace berth::node {

/// The node's ends of one workload's streams, which any number of clients share. A backend has only one set for each
/// instance. Output goes to every client, at the pace of the slowest, and with none it is dropped. Any thread.
class Console {
 public:
  /// Returns the backend's ends too. `ended` runs on the console's own thread, once all output has been passed on. If
  /// `awaits_exit`, that is also not before the backend has said how the workload ended, or has hung up.
  static Result<std::pair<std::shared_ptr<Console>, Streams>> open(
      bool with_input, bool awaits_exit, std::function<void(std::optional<int> exit_code)> ended = {});
  Console() = default;
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  /// The workload finds its input cut short, and not ended.
  ~Console();

  /// A client's place at the console, from before the first output that it is to get.
  class Seat {
   public:
    Seat(std::shared_ptr<Console> console, engine::Client& client);
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;
    ~Seat();

    /// What happens when the client's input ends.
    enum class Input { unused, ends_the_workloads, detaches };
    /// Output waits until this is called. It returns when the workload has ended, the client has left, or `given_up`
    /// holds, which is asked whenever `news` is readable.
    Result<> carry(Input input, int news = -1, const std::function<bool()>& given_up = {});

   private:
    friend class Console;
    /// Returns whether the client is still attached.
    Result<bool> take_input(Input& input);

    std::shared_ptr<Console> console_;
    engine::Client& client_;
    std::mutex writing_;
    std::unique_lock<std::mutex> held_back_{writing_};
  };

  void resize(TerminalSize size) const;
  [[nodiscard]] bool has_ended(std::chrono::milliseconds within = {}) const;
  /// Once it has ended: the exit code, if the backend has said that the command never ran.
  [[nodiscard]] std::optional<int> failure_to_start() const;

 private:
  void pump(bool awaits_exit, const std::function<void(std::optional<int>)>& ended);
  void broadcast(Channel channel, std::string_view data);
  Result<> feed(std::string_view data, int client);
  void end_input();

  Fd input_;
  Fd output_;
  Fd errors_;
  Fd control_;
  Flag closing_;
  Flag ended_;
  berth_control exit_{};
  std::mutex input_mutex_;
  std::mutex seats_mutex_;
  std::list<Seat*> seats_;
  Seat* being_written_ = nullptr;
  std::condition_variable written_;
  std::thread pump_;
};

}  // namespace berth::node
