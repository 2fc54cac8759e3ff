// SPDX-License-Identifier: Apache-2.0
// What a container's processes are, and what they use.
#include "core/api/docker/routes.hpp"
#include "core/api/docker/times.hpp"
#include "core/base/clock.hpp"
#include "core/policy/services/containers.hpp"
#include "support/process.hpp"

namespace berth::api::docker {
namespace {

using namespace std::chrono_literals;

/// Clients divide a container's processor time by this, and multiply by the count of processors.
Json cpu_stats_of(const engine::ContainerUsage& usage) {
  const int64_t processors = ::sysconf(_SC_NPROCESSORS_ONLN);
  const int64_t elapsed_ns = std::chrono::nanoseconds(Deadline::Clock::now().time_since_epoch()).count();
  return Json::object({{"cpu_usage", Json::object({{"total_usage", usage.cpu_ns}})},
                       {"system_cpu_usage", elapsed_ns * processors},
                       {"online_cpus", processors}});
}

Json stats_of(const engine::Container& container, const std::optional<engine::ContainerUsage>& usage,
              const Json& before) {
  const Json no_cpu = Json::object({{"cpu_usage", Json::object({{"total_usage", 0}})}});
  Json stats = Json::object({{"id", policy::long_id(container.id)},
                             {"name", '/' + container.name},
                             {"read", format_moment(usage ? now_ns() : 0)},
                             {"preread", before.is_null() ? Json(format_moment(0)) : before["read"]},
                             {"cpu_stats", usage ? cpu_stats_of(*usage) : no_cpu},
                             {"precpu_stats", before.is_null() ? no_cpu : before["cpu_stats"]},
                             {"pids_stats", Json::object()},
                             {"memory_stats", Json::object()},
                             {"blkio_stats", Json::object()}});
  if (!usage) return stats;
  stats.put("pids_stats", Json::object({{"current", usage->pids}}));
  // Clients take the idle file cache off the usage. It is off already.
  stats.put("memory_stats", Json::object({{"usage", usage->memory_bytes},
                                          {"limit", usage->memory_limit_bytes},
                                          {"stats", Json::object({{"inactive_file", 0}})}}));
  Json disk = Json::array();
  for (const auto& [way, bytes] : {std::pair("read", usage->read_bytes), std::pair("write", usage->written_bytes)})
    disk.append(Json::object({{"major", 0}, {"minor", 0}, {"op", way}, {"value", bytes}}));
  stats.put("blkio_stats", Json::object({{"io_service_bytes_recursive", disk}}));
  const Json link = Json::object({{"rx_bytes", usage->received_bytes},
                                  {"rx_packets", usage->received_packets},
                                  {"tx_bytes", usage->sent_bytes},
                                  {"tx_packets", usage->sent_packets}});
  if (!container.run.address.empty()) stats.put("networks", Json::object({{"eth0", link}}));
  return stats;
}

Result<> send_stats(const Request& request) {
  const engine::Container container = BERTH_TRY(request.container());
  const bool streams = request.parameter("stream").empty() || request.flag("stream");
  if (streams && request.flag("one-shot")) return invalid("cannot have stream=true and one-shot=true");
  for (Json last;;) {
    const auto usage = request.engine.containers->usage(container.id);
    const bool is_stopped = !usage && usage.error().status == Status::conflict;
    if (!usage && !is_stopped && request.http.answered()) return request.end_stream();
    if (!usage && !is_stopped) return usage.error();
    const bool has_rate = !last.is_null();
    last = stats_of(container, usage ? std::optional(*usage) : std::nullopt, last);
    if (!streams && (has_rate || is_stopped || request.flag("one-shot"))) return request.reply(last);
    if (streams) BERTH_TRY(request.send_line(last));
    if (Deadline::in(1s).wait(request.http.connection.fd(), 0)) return engine::Client::gone();
  }
}

/// The node's `ps` is given the arguments, as on Docker, and its other rows are left out.
Result<std::string> run_ps(const std::string& arguments) {
  constexpr size_t max_bytes = size_t{64} << 20;
  Strings argv = words(arguments.empty() ? "-ef" : arguments);
  argv.insert(argv.begin(), "ps");
  Pipe pipe = BERTH_TRY(make_pipe());
  Child ps = BERTH_TRY(
      Child::spawn(argv, {-1, pipe.write.get(), pipe.write.get()}).within("top needs ps, from the package procps"));
  pipe.write.reset();
  std::string text = BERTH_TRY(read_all(pipe.read.get(), max_bytes));
  if (BERTH_TRY(ps.wait(Deadline::in(10s))) != 0) return invalid("ps: ", printable(cut(text, '\n').first));
  return text;
}

Result<> list_processes(const Request& request) {
  const std::vector<int> pids = BERTH_TRY(request.engine.containers->processes(BERTH_TRY(request.container()).id));
  const Strings lines = split(BERTH_TRY(run_ps(request.parameter("ps_args"))), '\n');
  const Strings titles = lines.empty() ? Strings() : words(lines.front());
  const auto column = static_cast<size_t>(std::ranges::find(titles, "PID") - titles.begin());
  if (column == titles.size()) return invalid("ps_args must give a column PID");
  Json rows = Json::array();
  for (const std::string& line : lines) {
    Strings cells = words(line);
    if (cells.size() < titles.size() || !contains(pids, parse_integer<int>(cells[column]).value_or(0))) continue;
    const auto last = cells.begin() + std::ssize(titles) - 1;
    *last = join({last, cells.end()}, " ");
    cells.resize(titles.size());
    rows.append(to_json(cells));
  }
  return request.reply(Json::object({{"Titles", to_json(titles)}, {"Processes", rows}}));
}

}  // namespace

// `ps` can show environments, so a viewer has no top.
Routes usage_routes() {
  return {{"GET", "/containers/*/stats", send_stats, Reach::viewer}, {"GET", "/containers/*/top", list_processes}};
}

}  // namespace berth::api::docker
