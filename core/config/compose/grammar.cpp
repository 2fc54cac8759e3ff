// SPDX-License-Identifier: Apache-2.0
// Every key of the Compose specification, and its long form.
#include <arpa/inet.h>

#include "core/config/compose/shapes.hpp"
#include "core/config/compose/variables.hpp"
#include "core/model/syntax/units.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::config::compose {
namespace {

/// A scalar stands for a map with it under this key.
Shape short_for(const char* key, Shape shape) {
  const auto wrap = [key](Yaml& node, const Context&) {
    put_text(node, key, open_up(node, Kind::map));
    return Result<>();
  };
  return short_or(wrap, std::move(shape));
}

Shape needing(const char* key, Shape shape) {
  return then(std::move(shape), [key](Yaml& node, const Context&) {
    return node.find(key) != nullptr ? Result<>() : node.error(quote(key), " is missing");
  });
}

/// Takes what follows the last colon off `text`.
std::string_view take_last(std::string_view& text) {
  const size_t colon = text.rfind(':');
  const std::string_view last = text.substr(colon + 1);
  text = text.substr(0, colon == std::string_view::npos ? 0 : colon);
  return last;
}

Result<> expand_port(const Yaml& item, Yaml& list, const Budget& budget) {
  auto [rest, suffix] = cut(item.text, '/');
  const std::string protocol = lower(suffix.value_or(""));
  if (!contains(Strings{"", "tcp", "udp", "sctp"}, protocol)) return item.error(quote(protocol), " is not tcp or udp");
  const auto targets = parse_number_range(take_last(rest));
  const std::string_view published_text = take_last(rest);
  const auto published = published_text.empty() ? NumberRange{} : parse_number_range(published_text);
  if (!targets || !published) return item.error(quote(item.text), " is not a port like 8080:80 or 127.0.0.1:53:53/udp");
  const int span = targets->second - targets->first;
  if (span > 0 && !published_text.empty() && span != published->second - published->first)
    return item.error(quote(item.text), " has ranges of different lengths");
  if (rest.starts_with('[') && rest.ends_with(']')) rest = rest.substr(1, rest.size() - 2);
  // Each becomes a map of its target, protocol and mode, and perhaps more.
  const int64_t values = 4 + (published_text.empty() ? 0 : 1) + (rest.empty() ? 0 : 1);
  BERTH_TRY(item.here(budget
                          .has_room_for({(std::ssize(list.children) + span + 1) * values,
                                         (std::ssize(list.children) + span + 1) * std::ssize(rest)})
                          .within(quote(item.text.substr(0, 64)), " is ", span + 1, span == 0 ? " port" : " ports")));
  for (int offset = 0; offset <= span; ++offset) {
    Yaml& port = list.children.emplace_back(Yaml{Kind::map, item.place});
    put_text(port, "target", cat(targets->first + offset));
    const bool choice = span == 0 && published->second > published->first;
    if (!published_text.empty())
      put_text(port, "published", cat(published->first + offset, choice ? cat('-', published->second) : ""));
    if (!rest.empty()) put_text(port, "host_ip", std::string(rest));
    if (!protocol.empty()) put_text(port, "protocol", protocol);
  }
  return {};
}

void apply_volume_option(Yaml& node, const std::string& option, const Context& context) {
  if (option == "ro") {
    put_flag(node, "read_only");
  } else if (option == "rw") {
    take(node, "read_only");
  } else if (option == "nocopy") {
    put_flag(submap(node, "volume"), "nocopy");
  } else if (option == "z" || option == "Z") {
    put_text(submap(node, "bind"), "selinux", option);
  } else if (contains(words("shared rshared slave rslave private rprivate"), option)) {
    put_text(submap(node, "bind"), "propagation", option);
  } else if (!contains(words("cached delegated consistent"), option)) {
    context.warn(node, quote(option),
                 " is not an option for a volume, such as ro; as in Docker Compose, it has no effect");
  }
}

/// A short form may stand for several ports.
Result<> expand_ports(Yaml& list, const Context& context) {
  if (list.kind != Kind::list) return list.error("expected a list, like [\"8080:80\"]");
  for (Yaml& item : std::exchange(list.children, {})) {
    if (item.kind == Kind::scalar && item.tag != "!reset") {
      BERTH_TRY(expand_port(item, list, context.budget));
    } else {
      list.children.push_back(std::move(item));
    }
  }
  return {};
}

Result<> expand_volume(Yaml& node, const Context& context) {
  const std::string written = open_up(node, Kind::map);
  constexpr int max_options = 100;
  const Strings parts = std::ranges::count(written, ':') > 2 ? Strings{} : split(written, ':');
  if (parts.empty() || contains(parts, "") || std::ranges::count(written, ',') > max_options)
    return node.error(quote(written), " is not a volume like data:/var/lib/data or ./site:/site:ro");
  const bool is_bind = parts.size() > 1 && contains(std::string_view("./~"), parts[0][0]);
  put_text(node, "type", is_bind ? "bind" : "volume");
  if (parts.size() > 1) put_text(node, "source", parts[0]);
  put_text(node, "target", parts[parts.size() > 1 ? 1 : 0]);
  submap(node, is_bind ? "bind" : "volume");
  for (const std::string& option : split(parts.size() > 2 ? parts[2] : "", ','))
    apply_volume_option(node, option, context);
  return {};
}

Result<> labels(Yaml& node, const Context& context) {
  BERTH_TRY(key_values(node, context));
  for (Yaml& label : node.children) label.kind = Kind::scalar;
  return {};
}

Result<> split_words(Yaml& node, const Context& context) {
  const SplitCommand command = BERTH_TRY(node.here(split_command(node.text)));
  if (command.cut_at != '\0') {
    context.warn(node, "no shell runs this, so as in Docker Compose it ends at the first ", command.cut_at,
                 "; to keep the rest, write sh -c '...'");
  }
  open_up(node, Kind::list);
  for (const std::string& part : command.words) append_text(node, part);
  return {};
}

Result<> shell_test(Yaml& node, const Context& /*context*/) {
  for (const std::string& part : Strings{"CMD-SHELL", open_up(node, Kind::list)}) append_text(node, part);
  return {};
}

Result<> extra_hosts(Yaml& node, const Context& context) {
  if (node.kind == Kind::map) {
    BERTH_TRY(map_of(one_or_list_of(text))(node, context));
    node.kind = Kind::list;
    for (const Yaml& host : std::exchange(node.children, {})) {
      BERTH_TRY(host.here(context.budget.spend({0, std::ssize(host.key) * std::ssize(host.children)})));
      for (const Yaml& address : host.children) append_text(node, cat(host.key, '=', address.text));
    }
  }
  BERTH_TRY(list_of(text)(node, context));
  for (const Yaml& item : std::exchange(node.children, {})) {
    if (item.tag == "!reset") continue;
    const auto [host, addresses] = cut(item.text, contains(item.text, '=') ? '=' : ':');
    if (host.empty() || addresses.value_or("").empty()) return item.error(quote(item.text), " is not HOST=ADDRESS");
    const int64_t more = std::ranges::count(*addresses, ',');
    BERTH_TRY(item.here(context.budget.spend({more, more * std::ssize(host)})));
    for (std::string& address : split(*addresses, ',')) {
      std::erase_if(address, [](char character) { return character == '[' || character == ']'; });
      node.children.push_back({Kind::scalar, item.place, cat(host, '=', address)});
    }
  }
  return {};
}

Result<> device_parts(Yaml& node, const Context& /*context*/) {
  const std::string written = open_up(node, Kind::map);
  const Strings parts = std::ranges::count(written, ':') > 2 ? Strings{} : split(written, ':');
  if (parts.empty()) return node.error("expected SOURCE[:TARGET[:rwm]]");
  put_text(node, "source", parts[0]);
  put_text(node, "target", parts[parts.size() > 1 && !parts[1].empty() ? 1 : 0]);
  put_text(node, "permissions", parts.size() > 2 ? parts[2] : "rwm");
  return {};
}

Result<> host_address(Yaml& node, const Context& context) {
  BERTH_TRY(text(node, context));
  in6_addr address{};
  if (::inet_pton(contains(node.text, ':') ? AF_INET6 : AF_INET, node.text.c_str(), &address) == 1) return {};
  return node.error(quote(node.text), " is not an IP address");
}

Result<> pull_policy(Yaml& node, const Context& context) {
  if (node.text.starts_with("every_")) return text(node, context);
  return word_of("always never missing if_not_present build refresh daily weekly")(node, context);
}

Result<> without_blanks(Yaml& list, const Context& /*context*/) {
  std::erase_if(list.children, [](const Yaml& item) { return item.text.empty(); });
  return {};
}

/// A top-level section.
Shape named(Shape shape) {
  return map_of([shape = std::move(shape)](Yaml& node, const Context& context) -> Result<> {
    if (consists_of(lower(node.key), "abcdefghijklmnopqrstuvwxyz0123456789._-")) return shape(node, context);
    return invalid(node.key_place.text(), ": ", quote(node.key),
                   " is not a name: use letters, digits, '.', '_' and '-'");
  });
}

/// The list form says all there is about each dependency, so it replaces an earlier file's condition.
Result<> dependencies(Yaml& node, const Context& context) {
  const bool listed = node.kind == Kind::list;
  BERTH_TRY(names_or_map_of(object(each("condition", text) + each("restart required", flag)))(node, context));
  if (!listed) return {};
  for (Yaml& dependency : node.children) {
    put_text(dependency, "condition", "service_started");
    put_flag(dependency, "required");
  }
  return {};
}

Shape ports() {
  const auto defaults = [](Yaml& port, const Context&) {
    put_default(port, "mode", "ingress");
    put_default(port, "protocol", "tcp");
    return Result<>();
  };
  const Shape port = object(each("published protocol mode name app_protocol", text) + each("host_ip", host_address) +
                            each("target", integer));
  return then(expand_ports, list_of(then(needing("target", port), defaults)));
}

Shape volumes() {
  const Shape mount =
      object(each("type", word_of("bind volume tmpfs image cluster npipe")) + each("source target consistency", text) +
             each("read_only", flag) + each("image", anything) +
             Members{{"bind", object(each("propagation selinux recursive", text) + each("create_host_path", flag))},
                     {"volume", object(each("subpath", text) + each("nocopy", flag) + each("labels", labels))},
                     {"tmpfs", object({{"size", bytes}, {"mode", integer}})}});
  const auto resolve = [](Yaml& node, const Context& context) -> Result<> {
    const bool is_bind = node.text_of("type") == "bind";
    if (is_bind && node.text_of("source").empty()) return node.error("a bind needs a source");
    if (std::string& target = member(node, "target")->text; target.starts_with('/'))
      target = cat('/', clean_path(target));
    if (node["bind"].text_of("create_host_path") == "true") take(*member(node, "bind"), "create_host_path");
    return is_bind ? path(*member(node, "source"), context) : Result<>();
  };
  return list_of(then(short_or(expand_volume, needing("type", needing("target", mount))), resolve));
}

Shape file_grants(bool secret) {
  const Shape grant =
      short_for("source", needing("source", object(each("source target uid gid", text) + each("mode", file_mode))));
  return list_of(then(grant, [secret](Yaml& node, const Context&) {
    if (secret) put_default(node, "target", "/run/secrets/" + node.text_of("source"));
    return Result<>();
  }));
}

Shape deploy() {
  const Shape amounts = object(each("cpus", cores) + each("memory", bytes) + each("pids", integer) +
                               each("devices generic_resources", anything));
  const Shape update = object(each("parallelism", integer) + each("delay monitor", duration) +
                              each("failure_action order", text) + each("max_failure_ratio", anything));
  const Shape restart =
      object(each("condition", text) + each("delay window", duration) + each("max_attempts", integer));
  return object(each("mode endpoint_mode", text) + each("replicas", integer) + each("labels", labels) +
                each("update_config rollback_config", update) + each("restart_policy", restart) +
                each("resources", object(each("limits reservations", amounts))) + each("placement", anything));
}

Shape or_null(Shape shape) {
  return [shape = std::move(shape)](Yaml& node, const Context& context) {
    return node.kind == Kind::null ? Result<>() : shape(node, context);
  };
}

Result<> ulimit(Yaml& node, const Context& context) {
  if (node.kind == Kind::scalar) return integer(node, context);
  return needing("soft", needing("hard", object(each("soft hard", integer))))(node, context);
}

/// A folder, unless it is a repository, an image or a service.
Result<> build_context(Yaml& node, const Context& context) {
  BERTH_TRY(text(node, context));
  const bool is_elsewhere =
      node.text.find("://") != std::string::npos || node.text.starts_with("git@") || node.text.starts_with("service:");
  return is_elsewhere ? Result<>() : path(node, context);
}

Shape build() {
  const Shape secrets = list_of(
      short_for("source", needing("source", object(each("source target uid gid", text) + each("mode", file_mode)))));
  return short_for(
      "context",
      object(each("context", build_context) + each("dockerfile dockerfile_inline target network isolation", text) +
             each("args", key_values) + each("labels", labels) + each("shm_size", bytes) +
             each("additional_contexts", then(key_values, map_of(build_context))) + each("extra_hosts", extra_hosts) +
             each("no_cache pull privileged", flag) + each("secrets", secrets) + each("ulimits", map_of(ulimit)) +
             each("cache_from cache_to entitlements platforms tags", list_of(text)) +
             each("no_cache_filter", one_or_list_of(text)) + each("provenance sbom ssh", anything)));
}

Shape service() {
  const Shape attachment =
      object(each("aliases link_local_ips", list_of(text)) + each("priority gw_priority", integer) +
             each("ipv4_address ipv6_address mac_address interface_name", text) + each("driver_opts", labels));
  const Shape health =
      object(each("interval timeout start_period start_interval", duration) + each("retries", integer) +
             each("disable", flag) + each("test", short_or(shell_test, list_of(text))));
  const Shape command = short_or(split_words, list_of(text));
  const Shape hook = needing("command", object(each("command", command) + each("user working_dir", text) +
                                               each("privileged", flag) + each("environment", assignments)));
  const Shape env_file =
      short_for("path", needing("path", object({{"path", path}, {"required", flag}, {"format", word_of("raw")}})));
  return object(
      each(
          "cgroup cgroup_parent container_name cpuset domainname hostname image ipc isolation mac_address network_mode "
          "pid platform pull_refresh_after restart runtime stop_signal user userns_mode uts working_dir",
          text) +
      each("attach init oom_kill_disable privileged read_only stdin_open tty use_api_socket", flag) +
      each("cpu_count cpu_percent cpu_period cpu_quota cpu_shares oom_score_adj pids_limit scale", integer) +
      each("mem_limit mem_reservation mem_swappiness memswap_limit shm_size", bytes) +
      each("cap_add cap_drop device_cgroup_rules dns_opt expose external_links group_add links profiles security_opt "
           "volumes_from",
           list_of(text)) +
      each("dns_search tmpfs", one_or_list_of(text)) + each("annotations labels storage_opt sysctls", labels) +
      each("command entrypoint", command) + each("post_start pre_stop", list_of(hook)) +
      each("blkio_config cpu_rt_period cpu_rt_runtime credential_spec develop gpus models pre_start provider",
           anything) +
      Members{{"build", build()},
              {"configs", file_grants(false)},
              {"cpus", cores},
              {"depends_on", dependencies},
              {"dns", then(one_or_list_of(text), without_blanks)},
              {"pull_policy", pull_policy},
              {"deploy", deploy()},
              {"devices",
               list_of(short_or(device_parts, needing("source", object(each("source target permissions", text)))))},
              {"env_file", one_or_list_of(env_file)},
              {"environment", assignments},
              {"extends", short_for("service", needing("service", object({{"service", text}, {"file", path}})))},
              {"extra_hosts", extra_hosts},
              {"healthcheck", health},
              {"label_file", one_or_list_of(path)},
              {"logging", object({{"driver", text}, {"options", labels}})},
              {"networks", names_or_map_of(or_null(attachment))},
              {"ports", ports()},
              {"secrets", file_grants(true)},
              {"stop_grace_period", duration},
              {"ulimits", map_of(ulimit)},
              {"volumes", volumes()}});
}

/// A network, volume, secret or config. `external: {name: N}` is an old way to write `external: true` and `name: N`.
Shape resource(const Members& own) {
  const auto modernise = [](Yaml& node, const Context&) -> Result<> {
    const Yaml& external = node["external"];
    if (external.kind != Kind::map) return {};
    const std::string name = external.text_of("name");
    if (!name.empty() && node.find("name") != nullptr && node.text_of("name") != name)
      return external.error("this name differs from the one beside it; write external: true");
    if (!name.empty()) put_text(node, "name", name);
    put_flag(node, "external");
    return {};
  };
  const Members shared = each("name driver", text) + each("labels driver_opts", labels) + each("external", flag);
  return named(then(modernise, object(shared + own)));
}

}  // namespace

Result<> canonicalise(Yaml& document, const Context& context) {
  const Shape checked_service = [shape = service()](Yaml& node, const Context& inner) -> Result<> {
    if (const auto checked = shape(node, inner); !checked) {
      const std::string& message = checked.error().message;
      const size_t after_place = message.find(": ", node.place.file->size()) + 2;
      return invalid(message.substr(0, after_place), "service ", quote(node.key), ": ", message.substr(after_place));
    }
    fold_duplicates(node);
    return {};
  };
  const Members file = each("environment template_driver", text) + each("file", path);
  const Shape include = short_for(
      "path", needing("path", object(each("path env_file", one_or_list_of(path)) + each("project_directory", path))));
  return object(each("version name", text) + each("secrets", resource(file)) +
                each("configs", resource(file + each("content", text))) +
                Members{{"services", named(checked_service)},
                        {"include", list_of(include)},
                        {"volumes", resource({})},
                        {"networks",
                         resource(each("internal attachable enable_ipv4 enable_ipv6", flag) + each("ipam", anything))},
                        {"models", anything}})(document, context);
}

}  // namespace berth::config::compose
