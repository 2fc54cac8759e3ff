// SPDX-License-Identifier: Apache-2.0
#include "hosts/checker/instance.hpp"

#include "core/keeper/log_reader.hpp"
#include "support/files.hpp"
#include "support/launch.hpp"
#include "support/sockets.hpp"

namespace berth::checker {

using namespace std::chrono_literals;

Answers::Answers(Strings steps, std::string_view output) : steps_(std::move(steps)), lines_(split(output, '\n')) {
  if (!lines_.empty()) lines_.pop_back();  // It has not ended yet, or is empty.
  for (std::string& line : lines_) line = std::string(trim(line));
}

Result<> Answers::understood() const {
  const size_t step = std::ranges::find(lines_, "unknown") - lines_.begin();
  if (step >= std::min(size(), steps_.size())) return {};
  return Error{Status::unsupported, cat("the workload lacks the step ", cut(steps_[step], ' ').first),
               missing_step_code};
}

Result<std::string> Answers::value(size_t step) const {
  if (worked(step)) return std::string(cut(lines_[step], ' ').second.value_or(""));
  return broken("the workload's step ", quote(steps_.at(step)), " gave ",
                step < size() ? quote(lines_[step]) : "no answer");
}

Result<int64_t> Answers::number(size_t step) const {
  const std::string text = BERTH_TRY(value(step));
  if (const auto parsed = parse_integer<int64_t>(text)) return *parsed;
  return broken("the workload's step ", quote(steps_.at(step)), " gave ", quote(text), ", not a number");
}

Result<> Answers::are(const Strings& wanted) const {
  for (size_t step = 0; step < wanted.size(); ++step) {
    const std::string asked = cat("the workload's step ", quote(steps_.at(step)));
    if (wanted[step] == refusal && step < size()) {
      BERTH_TRY(expect(lines_[step].starts_with("error"), asked, " was not refused"));
      continue;
    }
    const std::string given = BERTH_TRY(value(step));
    BERTH_TRY(expect(wanted[step] == anything || given == wanted[step], asked, " gave ", quote(given), ", not ",
                     quote(wanted[step])));
  }
  return {};
}

Result<> eventually(const Deadline& deadline, std::string_view otherwise, const std::function<Result<bool>()>& done) {
  for (auto pause = 1ms; !BERTH_TRY(done()); pause = std::min(pause * 2, 100ms)) {
    if (!deadline.pause(pause)) return broken(otherwise);
  }
  return {};
}

std::string describe(const ExitRecord& exit) { return to_json(exit).text(); }

Result<Strings> argv_for(Rig& rig, const Strings& steps) {
  const images::ImageHandle image = BERTH_TRY(rig.test_host.images().find(workload_name)).second;
  Strings argv = image->config.entrypoint.empty() ? image->config.command : image->config.entrypoint;
  if (argv.empty()) argv = {"/workload"};
  argv.insert(argv.end(), steps.begin(), steps.end());
  return argv;
}

Result<Instance> Instance::of(Rig& rig, Strings steps, const Change& change) {
  static std::atomic<int> made = 0;
  const auto [record, image] = BERTH_TRY(rig.test_host.images().find(workload_name));
  Instance instance(rig, std::move(steps));
  StartRequest& request = instance.request;
  request.id = cat(rig.backend.owner, '-', rig.backend.round, '-', ++made, 'x');
  request.image = {record.name, record.digest};
  request.argv = BERTH_TRY(argv_for(rig, instance.steps_));
  request.env = image->config.env;
  if (!env_value(request.env, "PATH")) request.env.emplace_back("PATH=/usr/bin:/bin");
  request.env.push_back("BERTH_CHECK=" + request.id);
  if (rig.offers("prepare")) {
    const Deadline slow = Deadline::in(5 * rig.backend.timeout);
    request.image.digest = BERTH_TRY(rig.call(operations::prepare, {record.name, record.digest}, slow)).digest;
  }
  if (rig.declares("network")) {
    const auto entered = rig.test_host.enter_network();
    if (!entered && rig.uses("network") && !rig.declares("network_none"))
      return skip("the checker has no network for the workload: ", entered.error().message);
    if (entered) request.network = BERTH_TRY(rig.test_host.network().lease(request.id));
    request.network_none = !entered && rig.declares("network_none");
  }
  if (!instance.has_output() && rig.declares("streams")) BERTH_TRY(instance.attach_from_start());
  if (change) change(request);
  return instance;
}

Result<Instance> Instance::running(Rig& rig, Strings steps, const Change& change) {
  Instance instance = BERTH_TRY(of(rig, std::move(steps), change));
  BERTH_TRY(instance.start_until_running());
  return instance;
}

Result<> Instance::attach_from_start(const std::optional<std::string>& input) {
  request.streams = BERTH_TRY(client.emplace().open(input));
  request.open_stdin = input.has_value();
  return {};
}

Result<> Instance::start(std::optional<Deadline> deadline) {
  const auto started = rig_->call(operations::start, request, deadline);
  request.streams.reset();
  return started ? Result<>() : started.error();
}

Result<> Instance::start_until_running() {
  BERTH_TRY(start());
  if (has_output()) BERTH_TRY(BERTH_TRY(await_answers()).are(Strings(steps_.size(), Answers::anything)));
  return eventually(rig_->step_deadline(), "the instance was never listed as running", [this]() -> Result<bool> {
    const auto listed = BERTH_TRY(look());
    if (listed && listed->exit)
      return broken("the workload was to keep running, and ended with ", describe(*listed->exit));
    return listed && listed->state == Phase::running;
  });
}

Result<> Instance::stop(int signal) {
  BERTH_TRY(rig_->call(operations::stop, {request.id, signal}));
  return {};
}

Result<> Instance::destroy() {
  BERTH_TRY(rig_->call(operations::destroy, {request.id}));
  return {};
}

Result<std::optional<ListedInstance>> Instance::look() {
  std::optional<ListedInstance> found;
  BERTH_TRY(eventually(rig_->step_deadline(), "no listing was ever complete", [&]() -> Result<bool> {
    const ListReply listing = BERTH_TRY(rig_->call(operations::list, {{request.id}}));
    for (const ListedInstance& listed : listing.instances) {
      if (listed.id != request.id) continue;
      BERTH_TRY(expect(!found, "a listing has one instance twice"));
      BERTH_TRY(expect((listed.state == Phase::exited) == listed.exit.has_value(), "the instance is listed as ",
                       name_of(listed.state), listed.exit ? " with" : " without", " an exit record"));
      found = listed;
    }
    return found || listing.complete;
  }));
  return found;
}

Result<ExitRecord> Instance::await_exit() {
  BERTH_TRY(eventually(rig_->step_deadline(), "the instance was never listed as exited", [this]() -> Result<bool> {
    const auto listed = BERTH_TRY(look());
    if (!listed) return broken("a complete listing lacks an instance that was started and not destroyed");
    if (listed->exit) exit = *listed->exit;
    return listed->exit.has_value();
  }));
  return exit;
}

Result<> Instance::await_code(int code) {
  BERTH_TRY(await_exit());
  if (exit.started && exit.code == code) return {};
  if (const auto said = output()) BERTH_TRY(Answers(steps_, said->output).understood());
  return broken("the workload ran and ended with code ", code, ", and its exit record is ", describe(exit));
}

Result<Output> Instance::read_logs() {
  SocketPair pair = BERTH_TRY(make_socket_pair());
  BERTH_TRY(rig_->call(operations::logs, {request.id, std::move(pair.far)}));
  FileReader records(pair.near.get());
  Output output;
  for (berth_log_record head{};;) {
    BERTH_TRY(rig_->step_deadline().wait(pair.near.get()).within("the instance's log"));
    const size_t size = BERTH_TRY(records.fill({reinterpret_cast<char*>(&head), sizeof head}));
    BERTH_TRY(expect(size == sizeof head, "the instance's log ended without a record of stream 0"));
    if (head.stream == 0) return output;
    BERTH_TRY(
        expect(head.stream <= 2 && head.length <= BERTH_MAX_LOG_RECORD, "the instance's log has a malformed record"));
    std::string data(head.length, '\0');
    BERTH_TRY(records.fill(data));
    (head.stream == 1 ? output.output : output.errors) += data;
  }
}

Result<Output> Instance::output() {
  if (client) return client->read();
  if (rig_->offers("logs")) return read_logs();
  if (!has_output()) return skip("the backend has no keeper, logs or streams, so the workload cannot be heard");
  Output output;
  keeper::LogReader log(cat(rig_->backend.folder, "/logs/", request.id), {});
  while (const auto record = log.next())
    (record->stream == keeper::LogStream::output ? output.output : output.errors) += record->data;
  return output;
}

Result<Answers> Instance::await_answers() {
  Answers answers(steps_, "");
  BERTH_TRY(eventually(rig_->step_deadline(), "the workload's output never came", [&]() -> Result<bool> {
    const auto listed = BERTH_TRY(look());
    if (listed && listed->exit && !listed->exit->started)
      return broken("the workload never started: ", listed->exit->message);
    const bool ended = listed && listed->exit;
    const auto printed = BERTH_TRY(ended && client ? client->read_to_end(rig_->step_deadline()) : output());
    answers = {steps_, printed.output};
    BERTH_TRY(answers.understood());
    return ended || answers.size() >= steps_.size();
  }));
  return answers;
}

Result<Answers> Instance::run() {
  BERTH_TRY(start());
  BERTH_TRY(await_exit());
  Answers answers = BERTH_TRY(await_answers());
  BERTH_TRY(destroy());
  return answers;
}

void clear_away(Rig& rig) {
  const std::string& ours = rig.backend.owner;
  for (const ListedInstance& listed : rig.call(operations::list, {}).value_or({}).instances) {
    if (listed.id.starts_with(ours)) (void)rig.call(operations::destroy, {listed.id});
  }
  for (const std::string& root :
       rig.declares("lasting_root") ? rig.call(operations::root_list, {}).value_or({}).roots : Strings{}) {
    if (root.starts_with(ours)) (void)rig.call(operations::root_remove, {root});
  }
  if (!rig.declares("volumes")) return;
  for (const ListedVolume& volume : rig.call(operations::volume_list, {}).value_or({}).volumes) {
    if (volume.project == ours) (void)rig.call(operations::volume_remove, volume);
  }
}

}  // namespace berth::checker
