// SPDX-License-Identifier: Apache-2.0
// The backend's operations. A module runs as: keeper, launcher (which stays as an init), wasmer.
#include <berth/backend.hpp>

#include "plan.hpp"
#include "support/files.hpp"
#include "support/helper_programs.hpp"
#include "support/json.hpp"
#include "support/launch.hpp"
#include "support/process.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::wasm {
namespace {

constexpr const char* launcher_name = "berth-wasm-launcher";
constexpr int oldest_wasmer = 7;

struct Settings {
  std::string wasmer = "/usr/local/bin/wasmer";
  void fields(auto& field) { field.optional("wasmer", wasmer); }
};

/// Looks as a shell would, and then in the root, where most images of one module keep it.
std::optional<std::string> find_command(int root, const StartRequest& request) {
  const std::string& name = request.argv.front();
  Strings folders = contains(name, '/') ? Strings{} : split(env_value(request.env, "PATH").value_or(""), ':');
  folders.emplace_back();
  for (const std::string& folder : folders) {
    if (auto path = resolve_in_root(root, cat(folder, '/', name))) return path.take();
  }
  return std::nullopt;
}

/// A component begins with another version.
bool is_module(int root, const std::string& path) {
  constexpr std::string_view preamble("\0asm\1\0\0\0", 8);
  struct stat status {};
  const auto found = open_in_root(root, path, O_PATH);
  if (!found || ::fstat(found->get(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  const auto file = open_in_root(root, path, O_RDONLY);
  std::string first(preamble.size(), ' ');
  return file && ::read(file->get(), first.data(), first.size()) > 0 && first == preamble;
}

class Plugin : public KeptBackend {
 public:
  static constexpr const char* manifest = R"({
    "name": "wasm", "version": "0.1.0", "isolation": "sandbox", "priority": 5,
    "services": ["keeper", "images"],
    "settings_schema": {"type": "object", "additionalProperties": false,
                        "properties": {"wasmer": {"type": "string", "pattern": "^/"}}}})";

  using KeptBackend::KeptBackend;

  Result<Nothing> open(const Call& /*call*/, const OpenRequest& request) {
    settings_ = BERTH_TRY(host().parse<Settings>(request.settings));
    return Nothing{};
  }

  Result<ProbeReply> probe(const Call& call, const Nothing& /*request*/) const {
    ProbeReply reply = try_wasmer(call.deadline());
    reply.features = {"streams", "stdin", "log_limit", "no_log", "network_none"};
    // Even when it is not ready, so that work for it is told why, and not that nothing here runs Wasm.
    reply.platforms = {"wasip1/wasm"};
    return reply;
  }

  Result<StartReply> start(const Call& call, const StartRequest& request) {
    const ClaimReply claim = BERTH_TRY(host().call(services::keeper_claim, {request.id}, call));
    if (!claim.fresh) return StartReply{request.id};

    Plan plan{.argv = request.argv, .env = request.env, .folder = claim.folder, .wasmer = settings_.wasmer};
    BERTH_TRY(make_folders(plan.root(), 0755));
    BERTH_TRY(host().call(services::image_copy, {request.image.digest, plan.root()}, call));

    const auto never_starts = [&](int code, std::string_view why) -> Result<StartReply> {
      const std::string message = cat("cannot run ", quote(request.argv.front()), ": ", why);
      BERTH_TRY(host().call(services::keeper_fail, {request.id, code, message}, call));
      return fail(Status::failed, message);
    };
    const Fd root = BERTH_TRY(open_file(plan.root(), O_PATH | O_DIRECTORY));
    const auto command = find_command(root.get(), request);
    if (!command) return never_starts(exit_no_such_command, "no such module in the image");
    if (!is_module(root.get(), *command)) return never_starts(exit_not_executable, "it is not a WebAssembly module");
    plan.module = *command;

    SpawnRequest spawn = SpawnRequest::for_launcher(request, {BERTH_TRY(find_helper(launcher_name))});
    spawn.await_start = true;
    // Its network has no link at all, so neither the module nor wasmer itself can call anything.
    spawn.namespaces = {Namespace::mount, Namespace::pid, Namespace::network, Namespace::ipc, Namespace::uts};
    spawn.descriptors.emplace_back(BERTH_TRY(memory_file(to_json(plan).text())));
    BERTH_TRY(host().call(services::keeper_spawn, spawn, call));
    return StartReply{request.id};
  }

 private:
  [[nodiscard]] ProbeReply try_wasmer(const Deadline& deadline) const {
    if (const auto launcher = find_helper(launcher_name); !launcher)
      return {.reason = launcher.error().message, .remedy = "install it beside the backend's library"};
    if (::geteuid() != 0) return {.reason = "confining wasmer needs root", .remedy = "run berthd as root"};
    const std::string install =
        cat("install wasmer ", oldest_wasmer, " or later, or set this backend's `wasmer` to its path");
    const auto banner = output_of({settings_.wasmer, "--version"}, deadline);
    if (!banner) return {.reason = banner.error().message, .remedy = install};
    const auto [program, rest] = cut(trim(*banner), ' ');
    const std::string version(rest.value_or(""));
    if (program != "wasmer" || parse_integer<int>(cut(version, '.').first) < oldest_wasmer)
      return {.reason = cat(settings_.wasmer, " gives its version as ", quote(*banner)), .remedy = install};
    return {.ready = true, .attributes = {{"runtime", "wasmer"}, {"version", version}}};
  }

  Settings settings_;
};

}  // namespace
}  // namespace berth::wasm

BERTH_EXPORT_BACKEND(berth::wasm::Plugin)
