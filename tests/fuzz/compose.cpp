// SPDX-License-Identifier: Apache-2.0
// What people write: Compose files, the values in them, and a node's file.
#include "core/config/compose/compose.hpp"

#include "core/base/text_file.hpp"
#include "core/config/compose/variables.hpp"
#include "core/config/daemon/controller_file.hpp"
#include "core/config/daemon/node_file.hpp"
#include "core/model/syntax/egress.hpp"
#include "core/model/syntax/platform.hpp"
#include "core/model/syntax/short_syntax.hpp"
#include "core/model/syntax/units.hpp"
#include "support/files.hpp"
#include "support/text.hpp"
#include "support/users.hpp"
#include "tests/fuzz/targets.hpp"

namespace berth::fuzz {
namespace {

void read_project(std::string_view text) {
  static const std::string folder = fresh_folder("compose");
  require(static_cast<bool>(write_file(folder + "/compose.yaml", text)), "the file can be written");
  const auto project = config::load_compose({.folder = folder, .project = "fuzz", .environment = {{"A", "1"}}});
  if (!project) return require(!contains(project.error().message, '\n'), "an error is one line");
  require(static_cast<bool>(config::Yaml::parse(config::as_yaml(config::compose_json(*project)), "printed")),
          "what is printed is YAML");
  const auto work = config::runnable(*project);
  if (!work) return;
  for (const auto& [name, spec] : work->spec.services) (void)validate(name, spec);
  read_stably<ProjectSpec>(to_json(work->spec));
}

void read_values(std::string_view text) {
  for (const auto parse : {parse_bytes, parse_duration_ms, parse_cpu_millis})
    require(parse(text).value_or(0) >= 0, "an amount is not negative");
  (void)parse_time_ms(text, 1);
  (void)parse_signal(text);
  (void)parse_tmpfs(text);
  (void)parse_device(text);
  (void)parse_ulimit(text);
  (void)normalise_platform(text);
  (void)config::split_command(text);
  (void)Endpoint::parse(text);
  if (const auto subnet = Subnet::parse(text))
    require(Subnet::parse(subnet->text()).take() == *subnet, "a subnet reads back");
  if (const auto list = parse_egress({std::string(text)}).value_or({})) (void)AllowList::parse(*list);
  Strings unset;
  (void)config::interpolate(text, {{"A", "1"}}, unset);
  (void)config::parse_env_file(text, {{"A", "1"}});
  const auto [user, files] = cut(text, '\n');
  (void)resolve_user(user, files.value_or(""), files.value_or(""));
}

void run_compose(std::string_view input) {
  const size_t choice = take_choice(input, 4);
  if (choice == 0) return read_values(input);
  if (choice > 1) return read_project(input);
  const auto text = normalise_text(input);
  if (const auto document = text ? config::Yaml::parse(*text, "berthd.yaml") : text.error()) {
    (void)config::read_node_config(*document, "/");
    (void)config::read_controller_config(*document, "/");
  }
}

Strings compose_seeds() {
  Strings seeds;
  for (const char* value :
       {"1.5GiB", "1h30m", "2026-01-31T09:30:00+01:00", "SIGRTMIN+3", "/t:size=1m,mode=1777", "10.0.0.0/8",
        "B=\"${A:-x} $$\\n\" # c\nC='y'", "app:web\napp:x:7:8::/home:/bin/sh\nweb:x:33:app"})
    seeds.push_back(with_choice(0, value));
  for (const char* file : {"docs/examples/berthd.yaml", "docs/examples/controller.yaml"})
    seeds.push_back(with_choice(1, read_file(cat(BERTH_SOURCE "/", file)).take()));
  for (const char* file : {"docs/examples/shop/compose.yaml", "tests/system/compose/all_keys/compose.yaml"})
    seeds.push_back(with_choice(2, read_file(cat(BERTH_SOURCE "/", file)).take()));
  for (const char* keys :
       {"ports: ['127.0.0.1:80-81:80-81/udp', {target: 1}], expose: [1]",
        "volumes: ['./a:/b:ro', /c], tmpfs: ['/d:size=1m']",
        "environment: ['B=${A:-x}'], command: sh -c 'a b', labels: {c: 007}",
        "extends: {service: b}, depends_on: [b], links: ['b:c']",
        "healthcheck: {test: x, interval: 1s}, restart: 'on-failure:3', ulimits: {nofile: {soft: 1, hard: 2}}",
        "deploy: {replicas: 2, resources: {limits: {cpus: 0.5, memory: 9m}}, placement: {constraints: "
        "[node.labels.a==b]}}",
        "devices: ['/dev/a:/dev/b:r'], extra_hosts: ['h=10.0.0.1'], sysctls: [a=b], dns: 10.0.0.1, networks: {default: "
        "{aliases: [x]}}",
        "network_mode: 'service:b', pid: host, volumes_from: ['b:ro'], post_start: [{command: a b}], cpuset: 0-1",
        "mem_limit: 9m, memswap_limit: 1g, cpu_quota: 5000, tmpfs: ['/d:size=1%,ro'], dns_opt: ['ndots:1']",
        "secrets: [{source: s, mode: 0440}], x-berth: {isolation: vm, egress: [example.test], options: {a: 1}}"})
    seeds.push_back(with_choice(
        3, cat("services:\n  b: &b {image: x}\n  a: {<<: *b, ", keys, "}\nsecrets: {s: {environment: A}}\n")));
  return seeds;
}

}  // namespace

const Target compose{"compose", run_compose, compose_seeds};

}  // namespace berth::fuzz
