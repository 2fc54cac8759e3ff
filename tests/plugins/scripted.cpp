// SPDX-License-Identifier: Apache-2.0
// A working backend that misbehaves on request. It runs the machine's own programs, and keeps "images" of its own.
//
// A test steers it with files in the folder that its setting `control` names. STEP is an operation, or "started":
//   fail-STEP    fails while the file is there       block-STEP   ignores its deadline while the file is there
//   throw-STEP   throws while the file is there      crash-STEP   aborts, once
// It appends each request to the file `calls` there. While the file `volume` is there, it has the volume default/data.
#include <berth/backend.hpp>
#include <cstdlib>
#include <stdexcept>
#include <thread>

#include "support/files.hpp"
#include "support/json.hpp"

namespace berth {
namespace {

struct Settings {
  std::string control;
  void fields(auto& field) { field.optional("control", control); }
};

struct Options {
  bool tap = false;
  bool blobs = false;

  void fields(auto& field) {
    field.optional("tap", tap);
    field.optional("blobs", blobs);
  }
};

class Scripted : public Backend {
 public:
  static constexpr const char* manifest = R"({
    "name": "scripted", "version": "1", "isolation": "sandbox", "priority": 200, "never_started_codes": [99],
    "services": ["keeper", "images", "network"],
    "settings_schema": {"type": "object", "properties": {
      "control": {"type": "string"}, "level": {"type": "integer", "maximum": 9}}},
    "options_schema": {"type": "object", "additionalProperties": false, "properties": {
      "tap": {"type": "boolean"}, "blobs": {"type": "boolean"}}}})";

  using Backend::Backend;

  Result<Nothing> open(const Call& /*call*/, const OpenRequest& request) {
    control_ = BERTH_TRY(host().parse<Settings>(request.settings)).control;
    return obey("open", request);
  }

  Result<ProbeReply> probe(const Call& /*call*/, const Nothing& request) {
    if (!obey("probe", request)) return ProbeReply{.reason = "it was told to fail", .remedy = "remove fail-probe"};
    if (exists(control_ + "/bloat-probe")) return ProbeReply{.reason = std::string(size_t{17} << 20, 'x')};
    return ProbeReply{.ready = true, .features = {"network", "volumes"}};
  }

  Result<PrepareReply> prepare(const Call& /*call*/, const PrepareRequest& request) {
    BERTH_TRY(obey("prepare", request));
    return PrepareReply{request.digest.empty() ? "own" : request.digest,
                        ImageConfig{.command = {"echo", "the backend's image"}}};
  }

  Result<Nothing> preflight(const Call& /*call*/, const StartRequest& request) { return obey("preflight", request); }

  Result<StartReply> start(const Call& call, const StartRequest& request) {
    BERTH_TRY(obey("start", request));
    if (!BERTH_TRY(host().call(services::keeper_claim, {request.id}, call)).fresh) return StartReply{request.id};
    // Through a tool, since the host will not run a sandbox's workload on the node's files.
    SpawnRequest spawn{.id = request.id, .argv = {"/usr/bin/env"}, .env = request.env};
    spawn.argv.insert(spawn.argv.end(), request.argv.begin(), request.argv.end());
    const auto options = request.options.empty() ? Options{} : BERTH_TRY(host().parse<Options>(request.options));
    if (options.tap) {
      const TapReply tap = BERTH_TRY(host().call(services::network_tap, {request.id}, call));
      spawn.descriptors.push_back(tap.tap);
      spawn.env.push_back("MAC=" + tap.mac);
    }
    if (options.blobs) {
      const BlobsReply blobs = BERTH_TRY(host().call(services::image_blobs, {request.image.digest}, call));
      spawn.env.push_back(cat("LAYER=", blobs.layers.at(0).digest, ' ', blobs.layers.at(0).path));
    }
    BERTH_TRY(host().call(services::keeper_spawn, spawn, call));
    BERTH_TRY(obey("started", Nothing{}));
    return StartReply{request.id};
  }

  Result<Nothing> stop(const Call& call, const StopRequest& request) {
    BERTH_TRY(obey("stop", request));
    return host().call(services::keeper_stop, request, call);
  }

  Result<Nothing> destroy(const Call& call, const InstanceRef& request) {
    BERTH_TRY(obey("destroy", request));
    return host().call(services::keeper_destroy, request, call);
  }

  Result<ListReply> list(const Call& call, const ListRequest& request) {
    BERTH_TRY(obey("list", request));
    return host().call(services::keeper_list, request, call);
  }

  Result<VolumeListReply> volume_list(const Call& /*call*/, const VolumeListRequest& /*request*/) {
    VolumeListReply reply;
    if (exists(control_ + "/volume")) reply.volumes.push_back({{"default", "data"}});
    return reply;
  }

  Result<Nothing> volume_remove(const Call& /*call*/, const VolumeRef& request) { return obey("remove", request); }
  Result<Nothing> volume_import(const Call& /*call*/, const VolumeTransfer& request) { return obey("import", request); }
  Result<Nothing> volume_export(const Call& /*call*/, const VolumeTransfer& request) { return obey("export", request); }

 private:
  Result<Nothing> obey(const char* step, const auto& request) {
    if (control_.empty()) return Nothing{};
    const Json message = BERTH_TRY(to_message(request));
    const Json entry = Json::object({{"step", step}, {"pid", ::getpid()}, {"request", message}});
    const Fd calls = BERTH_TRY(open_file(control_ + "/calls", O_WRONLY | O_CREAT | O_APPEND));
    BERTH_TRY(write_all(calls.get(), entry.text() + '\n'));
    const auto file = [&](const char* action) { return cat(control_, '/', action, '-', step); };
    if (::unlink(file("crash").c_str()) == 0) std::abort();
    while (exists(file("block"))) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    if (exists(file("throw"))) throw std::runtime_error("it was told to throw");
    if (exists(file("fail"))) return fail(Status::unavailable, "it was told to fail ", step);
    return Nothing{};
  }

  std::string control_;
};

}  // namespace
}  // namespace berth

BERTH_EXPORT_BACKEND(berth::Scripted)
