// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/keeper/log_writer.hpp"
#include "core/keeper/protocol.hpp"
#include "hosts/keeper/journal.hpp"
#include "hosts/keeper/relay.hpp"
#include "internal/workload.hpp"

namespace berth {

/// Parents one workload: logs its output, carries its streams and signals, and records how it ended.
class Keeper {
 public:
  Keeper(const keeper::KeeperOrder& order, Fd first_connection);

  /// Starts the workload. The order's descriptors can then be closed.
  void start(const keeper::KeeperOrder& order);
  /// Returns when the workload has ended, that is on record, and any client has all of its output.
  void run();

 private:
  [[nodiscard]] bool is_exec() const { return folder_.empty(); }
  /// Answers the order, once.
  void announce();
  void poll_once();
  void record(keeper::LogStream stream, std::string_view data);
  /// Whether output must be left unread for now, for the sake of a client that has to go on from the log.
  bool waits_for_reader();
  void read_start_reports();
  void accept();
  bool serve(int connection);
  void attach(const Streams& streams);
  void read_control();
  void take_terminal();
  void end_input();
  void signal(int number);
  void finish(ExitRecord exit);
  void conclude(ExitRecord exit);
  void save_exit();
  void send_status(int connection) const;

  std::string folder_;
  keeper::LogWriter log_;
  Journal journal_;
  bool open_stdin_;
  bool is_launcher_;
  Workload workload_;
  SharedFd listener_;
  SharedFd terminal_;
  SharedFd control_;
  std::vector<Fd> connections_;
  Relay input_;
  Relay output_;
  Relay errors_;
  std::optional<ExitRecord> exit_;
  bool owes_output_ = false;  ///< It was started for a client, who is to get all of it.
  int64_t delivered_ = 0;
  int64_t delivered_file_ = 1;  ///< The log's, when that client last took any.
  std::optional<Deadline> reader_due_;
  std::optional<Deadline> output_due_;  ///< Until then, what an exec has left running may still write.
  bool announced_ = false;
  bool saved_ = false;
};

}  // namespace berth
