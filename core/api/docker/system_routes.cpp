// SPDX-License-Identifier: Apache-2.0
#include <sys/utsname.h>

#include "core/api/docker/containers/facts.hpp"
#include "core/api/docker/images/images.hpp"
#include "core/api/docker/routes.hpp"
#include "core/api/docker/times.hpp"
#include "core/base/clock.hpp"
#include "internal/platform.hpp"

namespace berth::api::docker {
namespace {

Result<> ping(const Request& request) {
  const Headers headers{{"Builder-Version", "1"},
                        {"Swarm", "inactive"},
                        {"Content-Type", "text/plain; charset=utf-8"},
                        {"Cache-Control", "no-cache, no-store, must-revalidate"},
                        {"Content-Length", "2"}};
  return request.http.send_head(200, headers, request.http.method() == "HEAD" ? "" : "OK");
}

/// That of the Docker whose API this is, since clients compare it with those that they know.
constexpr const char* engine_version = "25.0.0+berth." BERTH_VERSION;

utsname this_machine() {
  utsname machine{};
  ::uname(&machine);
  return machine;
}

Result<> show_version(const Request& request) {
  const std::string platform = node_platform();
  Json version = Json::object({{"ApiVersion", cat("1.", newest_version)},
                               {"MinAPIVersion", cat("1.", oldest_version)},
                               {"GitCommit", ""},
                               {"GoVersion", ""},
                               {"Os", "linux"},
                               {"Arch", split(platform, '/').at(1)},
                               {"KernelVersion", this_machine().release}});
  Json components = Json::array();
  components.append(Json::object({{"Name", "Engine"}, {"Version", engine_version}, {"Details", version}}));
  components.append(Json::object({{"Name", "berth"}, {"Version", BERTH_VERSION}}));
  version.put("Version", engine_version);
  version.put("Platform", Json::object({{"Name", "berth"}}));
  version.put("Components", std::move(components));
  return request.reply(version);
}

std::string name_of_system() {
  constexpr std::string_view key = "PRETTY_NAME=\"";
  for (const std::string& line : split(read_file("/etc/os-release").value_or(""), '\n')) {
    if (line.starts_with(key)) return line.substr(key.size(), line.size() - key.size() - 1);
  }
  return "Linux";
}

void add_backends(Json& info, engine::Engine& engine) {
  const std::string usual = engine.containers->default_backend();
  Json runtimes = Json::object();
  Strings features;
  for (const BackendStatus& backend : engine.system->backends()) {
    if (backend.state == BackendState::ready) runtimes.put(backend.name, Json::object({{"path", backend.path}}));
    if (backend.name == usual) features = backend.features;
  }
  info.put("Runtimes", std::move(runtimes));
  info.put("DefaultRuntime", usual);
  info.put("Driver", usual);
  for (const auto& [name, feature] : StringMap{{"MemoryLimit", "memory_bytes"},
                                               {"SwapLimit", "swap_bytes"},
                                               {"CpuCfsPeriod", "cpu_millis"},
                                               {"CpuCfsQuota", "cpu_millis"},
                                               {"CPUShares", "cpu_shares"},
                                               {"CPUSet", "cpuset"},
                                               {"PidsLimit", "pids_limit"}})
    info.put(name, contains(features, feature));
  info.put("SecurityOptions",
           to_json(contains(features, "no_seccomp") ? Strings{"name=seccomp,profile=builtin"} : Strings()));
}

Result<> show_info(const Request& request) {
  engine::Engine& engine = request.engine;
  const NodeStatus node = engine.system->nodes().front();
  const std::vector<engine::Container> containers = engine.containers->list();
  const auto count = [&containers](engine::ContainerState state) {
    return std::ranges::count(containers, state, &engine::Container::state);
  };
  const auto running = count(engine::ContainerState::running);
  const auto paused = count(engine::ContainerState::paused);
  Strings labels;
  for (const auto& [name, value] : node.labels) labels.push_back(cat(name, '=', value));
  const utsname machine = this_machine();
  const Json images = BERTH_TRY(image_summaries(request));
  const std::map<std::string, Strings> plugins{
      {"Volume", {"local"}}, {"Network", {"bridge", "host", "null"}}, {"Log", {"journald", "json-file", "local"}}};
  Json info = Json::object({{"ID", node.id},
                            {"Name", machine.nodename},
                            {"ServerVersion", engine_version},
                            {"Containers", containers.size()},
                            {"ContainersRunning", running},
                            {"ContainersPaused", paused},
                            {"ContainersStopped", std::ssize(containers) - running - paused},
                            {"Images", images.size()},
                            {"DriverStatus", Json::array()},
                            {"Plugins", to_json(plugins)},
                            {"IPv4Forwarding", true},
                            {"Debug", engine.config.log_level == LogLevel::debug},
                            {"SystemTime", format_moment(now_ns())},
                            {"LoggingDriver", "json-file"},
                            {"CgroupDriver", "cgroupfs"},
                            {"CgroupVersion", exists("/sys/fs/cgroup/cgroup.controllers") ? "2" : "1"},
                            {"KernelVersion", machine.release},
                            {"OperatingSystem", name_of_system()},
                            {"OSType", "linux"},
                            {"Architecture", machine.machine},
                            {"NCPU", ::sysconf(_SC_NPROCESSORS_ONLN)},
                            {"MemTotal", node.capacity.memory_bytes},
                            {"IndexServerAddress", "https://index.docker.io/v1/"},
                            {"DockerRootDir", engine.config.data_dir},
                            {"Labels", to_json(labels)},
                            {"ExperimentalBuild", false},
                            {"LiveRestoreEnabled", true},
                            {"Swarm", Json::object({{"NodeID", ""},
                                                    {"NodeAddr", ""},
                                                    {"LocalNodeState", "inactive"},
                                                    {"ControlAvailable", false},
                                                    {"Error", ""}})},
                            {"Warnings", Json()}});
  add_backends(info, engine);
  return request.reply(info);
}

Result<> show_disk_use(const Request& request) {
  const Strings types = request.http.parameters("type");
  for (const std::string& type : types) {
    if (!contains(words("image container volume build-cache"), type))
      return invalid("unknown object type: ", printable(type));
  }
  const auto wants = [&types](const char* type) { return types.empty() || contains(types, type); };
  engine::Engine& engine = request.engine;
  const Json images = wants("image") ? BERTH_TRY(image_summaries(request)) : Json::array();
  std::map<std::string, int64_t> layers;
  for (const images::ImageRecord& record :
       wants("image") ? engine.image_store.list() : std::vector<images::ImageRecord>()) {
    const auto image = engine.image_store.content().load(record.digest);
    for (const images::Layer& layer : image ? image->layers : std::vector<images::Layer>())
      layers[layer.digest] = layer.size;
  }
  int64_t layer_bytes = 0;
  for (const auto& [digest, bytes] : layers) layer_bytes += bytes;
  Inventory inventory(request);
  Json containers = Json::array();
  for (const engine::Container& container :
       wants("container") ? engine.containers->list() : std::vector<engine::Container>())
    add_sizes(containers.append(summary_of(container, inventory)), container, engine);
  Json volumes = Json::array();
  for (const auto& [key, volume] :
       wants("volume") ? BERTH_TRY(engine.volumes->list({}, {}, true)) : engine::VolumeApi::Index()) {
    const size_t users = std::max<size_t>(volume.users.size(), volume.in_use() ? 1 : 0);
    volumes.append(shown_volume(volume.record))
        .put("UsageData", Json::object({{"Size", volume.data().bytes.value_or(volume.copies.empty() ? 0 : -1)},
                                        {"RefCount", users}}));
  }
  Json cache = wants("build-cache") ? BERTH_TRY(build_cache_rows(request)) : Json::array();
  return request.reply(Json::object({{"LayersSize", layer_bytes},
                                     {"Images", images},
                                     {"Containers", containers},
                                     {"Volumes", volumes},
                                     {"BuildCache", std::move(cache)}}));
}

Result<> refuse_swarm(const Request& /*request*/) {
  return fail(Status::unavailable,
              "This node is not a swarm manager. berth has no swarm mode; see `berth-controller` for a cluster.");
}

Result<> list_plugins(const Request& request) { return request.reply(Json::array()); }

Result<> refuse_plugin(const Request& request) {
  return fail(Status::not_found, "plugin ", quote(cut(request.subject, '/').first),
              " not found: berth has no Docker plugins");
}

}  // namespace

Routes system_routes() {
  Routes routes{{"GET", "/_ping", ping, Reach::viewer},
                {"HEAD", "/_ping", ping, Reach::viewer},
                {"GET", "/version", show_version, Reach::viewer},
                {"GET", "/info", show_info, Reach::viewer},
                {"GET", "/system/df", show_disk_use, Reach::viewer},
                {"GET", "/plugins", list_plugins, Reach::viewer}};
  for (const char* method : {"GET", "POST", "DELETE"}) {
    routes.push_back({method, "/plugins/*", refuse_plugin, Reach::viewer});
    for (const std::string& resource : words("swarm nodes services tasks secrets configs")) {
      for (const char* rest : {"", "/*"})
        routes.push_back({method, cat('/', resource, rest), refuse_swarm, Reach::viewer});
    }
  }
  return routes;
}

}  // namespace berth::api::docker
