// SPDX-License-Identifier: Apache-2.0
#include "hosts/checker/suite.hpp"

#include <csignal>

#include "core/config/daemon/daemon_file.hpp"
#include "core/model/syntax/names.hpp"
#include "hosts/checker/case_process.hpp"
#include "hosts/checker/cases/cases.hpp"

namespace berth::checker {
namespace {

using namespace std::chrono_literals;

const Case exports_case{"exports", "the-library", "berth_backend_v1 is the library's only export."};
const Case manifest_case{"manifest", "the-manifest", "It loads, and has a valid manifest and the required operations."};
const Case probe_case{"probe", "probe", "It opens, and its probe gives the same, consistent answer each time."};

Cases workload_cases() {
  Cases all;
  for (const Cases& group : {lifecycle_cases(), Cases{process_state_case()}, recovery_cases(), isolation_cases(),
                             leak_cases(), operation_cases(), pause_cases(), process_features(), mount_features(),
                             limit_features(), network_features(), sharing_features(), root_cases(), root_file_cases()})
    all.insert(all.end(), group.begin(), group.end());
  return all;
}

bool is_named(const std::string& name, const std::string& pattern) {
  return name == pattern || name.starts_with(pattern + '.');
}

Result<> check_order(const CheckOrder& order) {
  Strings known{exports_case.name, manifest_case.name, probe_case.name};
  for (const Case& it : workload_cases()) known.push_back(it.name);
  for (const std::string& pattern : order.cases) {
    if (std::ranges::none_of(known, [&](const std::string& name) { return is_named(name, pattern); }))
      return invalid("there is no case ", quote(pattern), suggestion(pattern, known));
  }
  if (!order.under.empty() && (order.cases.size() != 1 || !contains(known, order.cases.front())))
    return invalid("--under needs --case with the name of one case, such as replies");
  if (!order.name.empty() && !is_backend_name(order.name))
    return invalid("--name: ", quote(order.name), " is not up to 32 of a-z, 0-9, '-' and '_', led by a letter");
  return {};
}

bool interrupted() {
  sigset_t pending;
  ::sigpending(&pending);
  return ::sigismember(&pending, SIGINT) == 1 || ::sigismember(&pending, SIGTERM) == 1;
}

Result<Json> as_json(const Result<>& outcome) { return outcome ? Result<Json>(Json()) : outcome.error(); }

/// The process is killed with its host still open, unless `work` has closed that.
Result<Json> hosted(const BackendUnderTest& backend, const std::function<Result<Json>(Rig&)>& work) {
  const auto test_host = TestHost::open(backend);
  if (!test_host) return skip(test_host.error().message);
  const auto rig = Rig::open(backend, **test_host);
  end_case((*test_host)->with_slips(rig ? work(**rig) : rig.error()));
}

/// In the case's own process.
Result<Json> perform(const CaseOrder& order) {
  const BackendUnderTest& backend = order.backend;
  if (order.name == exports_case.name) return as_json(check_exports(backend.library));
  if (order.name == manifest_case.name) return to_json(BERTH_TRY(check_manifest(backend.library)));
  return hosted(backend, [&order](Rig& rig) -> Result<Json> {
    if (order.name == probe_case.name) {
      BERTH_TRY(check_probe(rig));
      return to_json(rig.probed);
    }
    const Cases cases = workload_cases();
    const auto found = std::ranges::find(cases, order.name, &Case::name);
    if (found == cases.end()) return broken("there is no case ", quote(order.name));
    if (order.before_a_crash) return as_json(found->before_a_crash(rig));
    BERTH_TRY(found->run(rig));
    clear_away(rig);
    rig.close();
    return Json();
  });
}

Verdict verdict_on(const Error& error) {
  if (error.system_code == flag_code) return Verdict::flagged;
  return error.system_code < 0 ? Verdict::skipped : Verdict::failed;
}

class Suite {
 public:
  Suite(const CheckOrder& order, BackendUnderTest backend, const std::function<void(const Findings&)>& found)
      : order_(order), backend_(std::move(backend)), found_(found) {}

  Result<SuiteOutcome> run() {
    BERTH_TRY(check_order(order_));
    const BackendConfig config =
        BERTH_TRY(config::read_backend(BERTH_TRY(config::Yaml::parse(order_.settings, "--settings"))));
    backend_.trace = order_.trace || config.trace;
    (void)judge(exports_case, {}, [this] { return launch(exports_case); });
    const auto described = judge(manifest_case, {}, [this] { return launch(manifest_case); });
    if (described) BERTH_TRY(prepare(*described, config));
    if (!described) obstacle_ = skip("the backend's manifest is not valid");
    std::optional<Hosting> only = config.hosting;
    if (!order_.under.empty())
      only = Hosting::daemon;  // A debugger does not follow into a runner unless it is told to.
    if (!order_.hosting.empty()) only = BERTH_TRY(enum_from<Hosting>(order_.hosting));
    for (const Hosting hosting : {Hosting::daemon, Hosting::process}) {
      backend_.hosting = hosting;
      if (only.value_or(hosting) == hosting) run_hosted();
    }
    if (obstacle_) let_go_of_the_image();
    return outcome_;
  }

 private:
  Result<> prepare(const Json& description, const BackendConfig& config) {
    backend_.description = BERTH_TRY(from_json<backends::PluginDescription>(description));
    backend_.name = order_.name.empty() ? backend_.description.manifest.name : order_.name;
    backend_.settings = BERTH_TRY(config.settings(backend_.description.manifest.settings_schema));
    const auto added = apart([this]() -> Result<Json> {
      return as_json(BERTH_TRY(TestHost::open(backend_))->add_workload(backend_, order_.image));
    });
    if (!added && !order_.image.empty() && ::geteuid() == 0) return added.error().within("--image");
    if (!added)
      no_image_ = skip("the test image cannot be unpacked", ::geteuid() == 0 ? "" : " without root", ": ",
                       added.error().message);
    return {};
  }

  void run_hosted() {
    const auto probed = judge(probe_case, backend_.hosting, [this]() -> Result<Json> {
      BERTH_TRY(obstacle_);
      return launch(probe_case);
    });
    const auto probe = probed ? from_json<ProbeReply>(*probed) : probed.error();
    Result<> obstacle = no_image_;
    if (!probe) obstacle = obstacle_ ? skip("the backend's probe failed") : obstacle_;
    if (probe && !probe->ready)
      obstacle = skip("the backend is not ready: ", probe->reason, probe->remedy.empty() ? "" : "; ", probe->remedy);
    if (!obstacle) outcome_.unproven = obstacle.error().message;

    const Cases cases = workload_cases();
    for (const Case& it : cases) {
      if (!is_picked(it) || (it.in_daemon_only && backend_.hosting != Hosting::daemon)) continue;
      const auto passed = judge(it, backend_.hosting, [&]() -> Result<Json> {
        BERTH_TRY(obstacle);
        return is_claimed(it, *probe) ? run_case(it) : unclaimed();
      });
      if (obstacle && !passed && &it == &cases.front()) {
        obstacle = skip("no workload runs; see the case ", it.name);
        outcome_.unproven = passed.error().message;
      }
    }
    if (probe) report_unknown(probe->features);
  }

  void report_unknown(const Strings& features) {
    for (const std::string& name : features) {
      const Case it = feature(name, "", nullptr);
      if (!contains(known_features(), name) && is_picked(it))
        record({.name = it.name, .hosting = backend_.hosting, .message = "this checker does not know this case"}, it);
    }
  }

  [[nodiscard]] bool is_picked(const Case& it) const {
    return order_.cases.empty() || std::ranges::any_of(order_.cases, std::bind_front(is_named, it.name));
  }

  [[nodiscard]] bool is_claimed(const Case& it, const ProbeReply& probe) const {
    const auto [group, name] = cut(it.name, '.');
    if (group == "operation")
      return contains(backend_.description.operations, *name) && !contains(probe.unsupported, *name);
    if (name == "options" && !backend_.description.manifest.options_schema.empty()) return true;
    return group != "feature" || contains(probe.features, *name);
  }

  Result<Json> run_case(const Case& it) {
    ++backend_.round;
    Result<Json> outcome = Json();
    if (it.before_a_crash) {
      outcome = launch(it, true);
      if (outcome) (void)Deadline{}.pause(500ms);
    }
    if (outcome) outcome = launch(it);
    if (!outcome && outcome.error().system_code == missing_step_code && backend_.has_built_in_image)
      outcome = broken("the arguments did not arrive as they were sent, since ", outcome.error().message);
    if (!outcome && outcome.error().system_code != unclaimed_code) tidy([](Rig& /*rig*/) {});
    return outcome;
  }

  /// A backend with images of its own drops them once the host's store has, when it is next probed.
  void let_go_of_the_image() {
    tidy([](Rig& rig) {
      if (rig.offers("prepare") && rig.test_host.images().remove(workload_name) && rig.reopen())
        (void)Deadline{}.pause(1s);
    });
  }

  void tidy(const std::function<void(Rig&)>& more) {
    std::string kept = noise_;
    (void)apart([&] {
      backend_.trace = false;
      return hosted(backend_, [&more](Rig& rig) {
        clear_away(rig);
        more(rig);
        rig.close();
        return Json();
      });
    });
    noise_ = std::move(kept);
  }

  Result<Json> apart(const Work& work, std::optional<std::chrono::seconds> time = {}) {
    return in_own_process(backend_, work, Deadline::in(time.value_or(15 * backend_.timeout)), noise_);
  }

  Result<Json> launch(const Case& it, bool before_a_crash = false) {
    const bool is_hosted = &it != &exports_case && &it != &manifest_case;
    if (backend_.trace && is_hosted) tell_user(cat("case ", it.name, ", hosting ", name_of(backend_.hosting)));
    constexpr int no_deadline = 30 * 24 * 3600;
    const CaseOrder order{backend_, it.name, before_a_crash,
                          order_.timeout_seconds > 0 ? order_.timeout_seconds : no_deadline};
    if (order_.under.empty() || it.name != order_.cases.front())
      return apart([&order] { return perform(order); }, &it == &manifest_case ? std::optional(5s) : std::nullopt);
    const std::string file = backend_.folder + "/case.json";  // The settings may hold secrets.
    BERTH_TRY(write_file(file, to_json(order).text()));
    return under_command(backend_, order_.under, order_.format == "table" ? STDOUT_FILENO : STDERR_FILENO,
                         {ordered_case_flag, file});
  }

  Result<Json> judge(const Case& it, std::optional<Hosting> hosting, const Work& work) {
    noise_.clear();
    const auto began = Deadline::Clock::now();
    if (interrupted()) outcome_.unproven = "the check was interrupted";
    auto outcome = interrupted() ? skip(outcome_.unproven) : work();
    Finding finding{.name = it.name, .hosting = hosting, .result = Verdict::passed};
    finding.seconds = std::chrono::duration<double>(Deadline::Clock::now() - began).count();
    if (!outcome) {
      finding.result = verdict_on(outcome.error());
      finding.applies = outcome.error().system_code != unclaimed_code;
      finding.message = outcome.error().message;
    }
    if (finding.result == Verdict::failed) finding.output = noise_;
    record(std::move(finding), it);
    return outcome;
  }

  void record(Finding finding, const Case& it) {
    finding.rule = it.rule;
    finding.documented = cat(backend_.manual, "/backends/abi.md#", it.section);
    outcome_.findings.push_back(std::move(finding));
    found_(outcome_.findings);
  }

  const CheckOrder& order_;
  BackendUnderTest backend_;
  const std::function<void(const Findings&)>& found_;
  Result<> obstacle_;  ///< To opening it at all.
  Result<> no_image_;
  std::string noise_;
  SuiteOutcome outcome_;
};

}  // namespace

Result<SuiteOutcome> run_suite(const CheckOrder& order, BackendUnderTest backend,
                               const std::function<void(const Findings&)>& found) {
  return Suite(order, std::move(backend), found).run();
}

void run_ordered_case(CaseOrder order) {
  order.backend.timeout = std::chrono::seconds(order.timeout_seconds);
  run_under_command(order.backend, [&order] { return perform(order); });
}

}  // namespace berth::checker
