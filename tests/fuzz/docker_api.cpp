// SPDX-License-Identifier: Apache-2.0
// What a client of Docker's API sends: the bodies that make containers and networks, filters, moments and detach keys.
#include "core/api/docker/containers/stream_client.hpp"
#include "core/api/docker/network_request.hpp"
#include "core/api/docker/times.hpp"
#include "core/model/syntax/names.hpp"
#include "tests/fuzz/targets.hpp"

namespace berth::fuzz {
namespace {

void require_one_line(const Error& error) {
  require(!error.message.empty() && printable(error.message) == error.message, "an error is one printable line");
}

void read_container_body(const Json& body) {
  const auto request = api::docker::read_create_request(body);
  if (!request) return require_one_line(request.error());
  (void)validate("container", request->spec);
  const ServiceSpec& spec = request->spec;
  const api::docker::Fields host = api::docker::Fields(body).object("HostConfig");
  require(spec.privileged == host.flag("Privileged") && spec.memory_bytes == host.number("Memory"),
          "what is asked for is what is had");
  require(!spec.network_host || host.text("NetworkMode") == "host", "nothing else gives the host's network");
  require(spec.binds.size() + spec.read_only_binds.size() + spec.volumes.size() + spec.tmpfs.size() ==
                  host.list("Binds").size() + host.objects("Mounts").size() + host.raw("Tmpfs").size() ||
              host.raw("Tmpfs").size() != host.map("Tmpfs").size(),
          "no mount is dropped");
  require(read_stably<ServiceSpec>(to_json(spec)).has_value(), "what is taken can be stored");
}

void read_network_body(const Json& body) {
  const auto spec = api::docker::read_network_request(body);
  if (!spec) return require_one_line(spec.error());
  (void)validate(spec->addressing);
  require(is_plain_name(spec->name), "a network's own name is safe in a path and a rule");
}

void read_filter_text(std::string_view text) {
  const auto filters = api::docker::Filters::parse(text, {"name", "label", "until", "dangling"});
  if (!filters) return require_one_line(filters.error());
  (void)filters->passes_pattern("name", "shop-web-1");
  (void)filters->passes_labels({{"a", "b"}});
  (void)filters->flag("dangling");
  require(filters->time_ns("until").value_or(0).value_or(0) >= 0, "no moment is before the epoch");
}

void read_keys_and_typing(std::string_view input) {
  const auto [text, typed] = cut(input, '\n');
  auto keys = api::docker::DetachKeys::parse(text);
  if (!keys || !typed) return;
  const std::string passed = keys->filter(*typed);
  require(keys->was_typed() ? typed->starts_with(passed) : passed + keys->flush() == *typed,
          "only the detach keys are kept from the container");
}

void run_docker_api(std::string_view input) {
  const size_t choice = take_choice(input, 4);
  if (choice == 2) return read_filter_text(input);
  if (choice == 3) return read_keys_and_typing(input);
  if (const auto body = Json::parse(input)) choice == 0 ? read_container_body(*body) : read_network_body(*body);
}

Strings docker_api_seeds() {
  return {
      with_choice(0, R"({"Image":"a","Cmd":["x"],"Entrypoint":[""],"Env":["A=b","C"],"Tty":true,"StopTimeout":-1,
"ExposedPorts":{"80/tcp":{}},"Volumes":{"/v":{}},"Healthcheck":{"Test":["CMD","x"],"Interval":1000000,"Retries":2},
"NetworkingConfig":{"EndpointsConfig":{"n":{"Aliases":["w"],"Links":["a:b"],"IPAMConfig":{"IPv4Address":"10.0.0.2"}}}}})"),
      with_choice(0, R"({"Image":"a","HostConfig":{"Memory":64000000,"MemorySwap":-1,"CpuQuota":5000,"CpuPeriod":10000,
"Privileged":true,"NetworkMode":"container:b","PidMode":"host","ConsoleSize":[24,80],"SecurityOpt":["no-new-privileges"],
"RestartPolicy":{"Name":"on-failure","MaximumRetryCount":3},"LogConfig":{"Type":"local","Config":{"max-size":"1m"}},
"Ulimits":[{"Name":"nofile","Soft":1,"Hard":2}],"Devices":[{"PathOnHost":"/dev/zero"}],"ExtraHosts":["h:10.0.0.1"]}})"),
      with_choice(0,
                  R"({"Image":"a","HostConfig":{"Binds":["/a:/b:ro,rslave","v:/c:nocopy","/d"],"Tmpfs":{"/t":"size=1m"},
"Mounts":[{"Type":"volume","Target":"/e","VolumeOptions":{"DriverConfig":{"Options":{"o":"bind","device":"/f"}}}},
{"Type":"tmpfs","Target":"/g","TmpfsOptions":{"Mode":448}}],"VolumesFrom":["b:ro"],
"PortBindings":{"80/tcp":[{"HostIp":"::1","HostPort":"8000-8010"}],"53/udp":[]}}})"),
      with_choice(1, R"({"Name":"a b","EnableIPv6":true,"Options":{"com.docker.network.driver.mtu":"1400"},
"IPAM":{"Config":[{"Subnet":"10.0.0.0/24","Gateway":"10.0.0.1","AuxiliaryAddresses":{"a":"10.0.0.3"}}]}})"),
      with_choice(2,
                  R"({"name":["^/?(shop|b)-\\d+$"],"label":{"a=b":true},"until":["1700000000.5"],"dangling":["1"]})"),
      with_choice(2, R"({"until":["2026-01-31T09:30:00+01:00"]})"),
      with_choice(3, "ctrl-p,q\nab\x10\x10qc")};
}

}  // namespace

const Target docker_api{"docker_api", run_docker_api, docker_api_seeds};

}  // namespace berth::fuzz
