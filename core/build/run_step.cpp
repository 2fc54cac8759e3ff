// SPDX-License-Identifier: Apache-2.0
#include "core/build/agent_socket.hpp"
#include "core/build/new_layer.hpp"
#include "core/build/steps.hpp"
#include "core/store/disk.hpp"
#include "internal/base64.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::build {
namespace {

class Runner {
 public:
  Runner(StepWork& work, const RunStep& run) : work_(work), run_(run) {}

  Result<StepOutcome> run() {
    Strings key{"run", to_json(run_).text()};
    Strings versions = key;
    for (const Mount& mount : run_.mounts)
      if (mount.type == MountType::bind) versions.push_back(BERTH_TRY(work_.source_of(*mount.origin)).version);
    if (versions == key || contains(versions, "")) return by_content(key);
    return work_.remembered(versions, [&] { return by_content(key); });
  }

 private:
  Result<Selection> select(const Mount& mount) const {
    const Source from = BERTH_TRY(work_.source_of(*mount.origin));
    auto selection = select_path(*from.tree, mount.source);
    if (selection || selection.error().status != Status::not_found) return selection;
    return invalid("--mount: ", selection.error().message, " in ", from.title);
  }

  Result<StepOutcome> by_content(Strings key) {
    for (const Mount& mount : run_.mounts) {
      if (mount.type != MountType::bind) continue;
      Digester digester;
      BERTH_TRY(add_to_digest(digester, bound_[&mount] = BERTH_TRY(select(mount))));
      key.push_back("files " + digester.finish());
    }
    return work_.remembered(key, [this] { return execute(); });
  }

  void bind(const std::string& source, const std::string& target, bool read_only) {
    (read_only ? job_.spec.read_only_binds : job_.spec.binds).push_back({source, target});
  }

  Result<> mount_files(const Mount& mount) {
    const std::string path = BERTH_TRY(scratch_.new_path());
    BERTH_TRY(copy_out(bound_.at(&mount), path));
    bind(path, mount.target, mount.read_only);
    return {};
  }

  [[nodiscard]] std::string key_of_cache(const Mount& mount) const {
    return session_.key_of(
        {"mount", clean_path(mount.id), cat(mount.uid, ':', mount.gid, ' ', mount.mode), mount.from, mount.source});
  }

  /// In one order, so that two steps cannot each wait for the other.
  Result<> claim_caches() {
    std::map<std::string, Sharing> wanted;
    for (const Mount& mount : run_.mounts)
      if (mount.type == MountType::cache) wanted.emplace(key_of_cache(mount), mount.sharing);
    for (const auto& [key, sharing] : work_.no_cache ? wanted : decltype(wanted)()) {
      const std::lock_guard lock(session_.emptying);
      if (session_.emptied_mounts.insert(key).second) session_.cache.empty(key);
    }
    for (const auto& [key, sharing] : wanted)
      caches_[key] = BERTH_TRY(session_.cache.claim(key, sharing, session_.deadline()));
    return {};
  }

  Result<> mount_cache(const Mount& mount) {
    const std::string& holder = *caches_.at(key_of_cache(mount));
    const std::string path = holder + "/files";
    bind(path, mount.target, mount.read_only);
    if (exists(path)) return {};
    Selection first{.top = {{S_IFDIR | mount.mode, mount.uid, mount.gid, 0, {0, UTIME_NOW}}}};
    if (mount.origin) first = BERTH_TRY(select(mount));
    const std::string made = BERTH_TRY(scratch_.new_path());
    BERTH_TRY(copy_out(first, made));
    BERTH_TRY(make_folders(holder));
    if (::renameat2(AT_FDCWD, made.c_str(), AT_FDCWD, path.c_str(), RENAME_NOREPLACE) == 0 || errno == EEXIST)
      return {};
    return cannot("make the cache ", quote(mount.id));
  }

  static Result<> check_optional(const Mount& mount) {
    if (!mount.required) return {};
    const bool is_secret = mount.type == MountType::secret;
    return invalid("this step needs the ", is_secret ? "secret " : "SSH agent ", quote(mount.id), "; give it with ",
                   is_secret ? "--secret id=" : "--ssh ", printable(mount.id));
  }

  Result<> mount_secret(const Mount& mount) {
    const auto secret = request_.secrets_b64.find(mount.id);
    if (secret == request_.secrets_b64.end()) return check_optional(mount);
    if (!mount.variable.empty()) job_.spec.env[mount.variable] = BERTH_TRY(base64_decode(secret->second));
    if (!mount.target.empty())
      job_.spec.files.push_back({mount.target, secret->second, mount.mode, mount.uid, mount.gid});
    return {};
  }

  Result<> mount_agent(const Mount& mount) {
    if (!contains(request_.agents, mount.id)) return check_optional(mount);
    const std::string path = BERTH_TRY(scratch_.new_path());
    agents_.push_back(BERTH_TRY(AgentSocket::open(session_.requester, mount.id, path)));
    BERTH_TRY(apply_attributes(AT_FDCWD, path, {S_IFSOCK | mount.mode, mount.uid, mount.gid}));
    bind(path, mount.target, false);
    job_.spec.env.emplace("SSH_AUTH_SOCK", mount.target);
    return {};
  }

  Result<> add_mount(const Mount& mount) {
    if (mount.type == MountType::bind) return mount_files(mount);
    if (mount.type == MountType::cache) return mount_cache(mount);
    if (mount.type == MountType::secret) return mount_secret(mount);
    if (mount.type == MountType::ssh) return mount_agent(mount);
    job_.spec.tmpfs.push_back({.target = mount.target, .bytes = mount.bytes, .executable = true});
    if (mount.read_only) job_.spec.tmpfs.back().flags = {"ro"};
    return {};
  }

  void describe_job() {
    WorkloadSpec& spec = job_.spec = job_spec_of(request_);
    spec.image = work_.lower->manifest.digest;
    spec.command = run_.argv;
    for (const Strings* variables : {&std::as_const(session_).plan.proxy_env, &run_.env}) {
      for (const std::string& variable : *variables)
        if (const auto [name, value] = cut(variable, '='); value) spec.env[std::string(name)] = *value;
    }
    spec.user = run_.user;
    spec.working_dir = run_.working_dir;
    spec.network_none = run_.network == "none";
    spec.network_host = run_.network == "host";
    if (run_.script) spec.files.push_back({run_.script->name, base64_encode(run_.script->content), 0755});
    job_.print = [this](StepState stream, std::string_view data) { work_.report.print(data, stream); };
  }

  Result<> write_changes(const images::StreamWriter& write_layer, const PieceSink& send) const {
    if (!session_.plan.epoch) return write_layer(send);
    const Fd spooled = BERTH_TRY(store::spool(session_.images.scratch(), write_layer));
    FileReader tar(spooled.get(), 0, INT64_MAX);
    return clamp_times(tar, *session_.plan.epoch, send);
  }

  Result<StepOutcome> execute() {
    describe_job();
    // A stage that a cache begins with may itself be waiting for a cache.
    for (const Mount& mount : run_.mounts)
      if (mount.origin) BERTH_TRY(work_.source_of(*mount.origin));
    BERTH_TRY(claim_caches());
    for (const Mount& mount : run_.mounts) BERTH_TRY(add_mount(mount));
    StepOutcome outcome;
    session_.free_jobs.acquire();
    const auto ran = session_.runner.run(job_, session_.deadline(), [&](const images::StreamWriter& write) -> Result<> {
      outcome.snapshot = BERTH_TRY(
          add_layer(session_.images, work_.lower, [&](const PieceSink& send) { return write_changes(write, send); }));
      return {};
    });
    session_.free_jobs.release();
    BERTH_TRY(Result<>(ran));
    return outcome;
  }

  StepWork& work_;
  const RunStep& run_;
  Session& session_ = work_.session;
  const BuildRequest& request_ = session_.request;
  StepJob job_{{}, work_.lower, work_.base, session_.project, session_.is_confined, request_.extra_hosts};
  std::map<const Mount*, Selection> bound_;
  std::map<std::string, Cache::Claim> caches_;
  ScratchFolder scratch_{session_.images.scratch()};
  std::vector<std::unique_ptr<AgentSocket>> agents_;
};

}  // namespace

Result<StepOutcome> carry_out(StepWork& work, const RunStep& run) { return Runner(work, run).run(); }

}  // namespace berth::build
