// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "hosts/checker/client_streams.hpp"
#include "hosts/checker/rig.hpp"

namespace berth::checker {

/// What the workload said to each of its steps.
class Answers {
 public:
  Answers(Strings steps, std::string_view output);

  [[nodiscard]] size_t size() const { return lines_.size(); }
  [[nodiscard]] bool worked(size_t step) const { return step < size() && lines_[step].starts_with("ok"); }
  /// A skip, if the workload does not know one of the steps.
  [[nodiscard]] Result<> understood() const;
  /// What follows "ok".
  [[nodiscard]] Result<std::string> value(size_t step) const;
  [[nodiscard]] Result<int64_t> number(size_t step) const;
  /// Each step has the answer in its place: a value, `anything`, or `refusal`.
  [[nodiscard]] Result<> are(const Strings& wanted) const;

  static constexpr const char* anything = "*";
  static constexpr const char* refusal = "an error";

 private:
  Strings steps_;
  Strings lines_;
};

using Change = std::function<void(StartRequest&)>;

/// The test workload, as one instance.
class Instance {
 public:
  /// Makes the request that a node would. A case's instances get the same ids whenever they are made in the same order.
  static Result<Instance> of(Rig& rig, Strings steps, const Change& change = {});
  /// The same, after start_until_running().
  static Result<Instance> running(Rig& rig, Strings steps, const Change& change = {});

  /// Makes the streams that the next start sends.
  Result<> attach_from_start(const std::optional<std::string>& input = {});

  Result<> start(std::optional<Deadline> deadline = {});
  /// Starts it, and waits until it runs and has answered every step.
  Result<> start_until_running();
  Result<> stop(int signal);
  Result<> destroy();

  /// Nothing, if a complete listing lacks it.
  Result<std::optional<ListedInstance>> look();
  Result<ExitRecord> await_exit();
  /// Fails unless it ends so.
  Result<> await_code(int code);
  /// By whichever way a node would get it. A skip, if there is none.
  Result<Output> output();
  Result<Answers> await_answers();

  /// From start to destroy. `exit` then says how it ended.
  Result<Answers> run();

  StartRequest request;
  ExitRecord exit;
  std::optional<ClientStreams> client;

 private:
  Instance(Rig& rig, Strings steps) : rig_(&rig), steps_(std::move(steps)) {}
  Result<Output> read_logs();
  [[nodiscard]] bool has_output() const { return client || rig_->uses("keeper") || rig_->offers("logs"); }

  Rig* rig_;
  Strings steps_;
};

/// The argv that runs these steps.
Result<Strings> argv_for(Rig& rig, const Strings& steps);
std::string describe(const ExitRecord& exit);

/// Asks again and again until `done` gives true, or an error. Fails with `otherwise` at the deadline.
Result<> eventually(const Deadline& deadline, std::string_view otherwise, const std::function<Result<bool>()>& done);

/// Destroys what the run's cases have left, and removes their roots and volumes.
void clear_away(Rig& rig);

}  // namespace berth::checker
