// SPDX-License-Identifier: Apache-2.0
#include <set>

#include "core/config/compose/keys/keys.hpp"
#include "core/config/daemon/daemon_file.hpp"
#include "core/config/daemon/schema_reader.hpp"
#include "core/model/protocol/limits.hpp"
#include "core/model/syntax/egress.hpp"
#include "core/model/syntax/units.hpp"
#include "support/text.hpp"

namespace berth::config {
namespace {

using namespace compose;

Result<RawJson> read_options(const Yaml& node) {
  return RawJson{BERTH_TRY(read_with_schema(node, Json::object())).text()};
}

Result<std::optional<Strings>> read_egress(const Yaml& node) {
  return node.here(parse_egress(BERTH_TRY(read_one_or_more(node))));
}

/// One selector, a list of them, or a map of labels.
Yaml::Visit selectors_into(Strings& selectors) {
  return [&selectors](const Yaml& node) -> Result<> {
    if (node.kind == Yaml::Kind::map) {
      for (const Yaml& label : node.children) selectors.push_back(cat(label.key, '=', BERTH_TRY(label.as_string())));
    } else {
      const Strings listed = BERTH_TRY(read_one_or_more(node));
      selectors.insert(selectors.end(), listed.begin(), listed.end());
    }
    return node.here(validate(PlacementConstraints{.require = selectors}));
  };
}

/// A service's `x-berth`: what Compose cannot say.
Yaml::Visit extension_into(ServiceSpec& spec) {
  return section({{"backend", into(spec.backend, &Yaml::as_string)},
                  {"traffic", into(spec.traffic, &Yaml::as_enum<Traffic>)},
                  {"host_access", into(spec.host_access, &Yaml::as_boolean)},
                  {"egress", into(spec.egress, read_egress)},
                  {"isolation", into(spec.isolation, &Yaml::as_enum<Isolation>)},
                  {"options", into(spec.options, read_options)},
                  {"node", into(spec.constraints.node, &Yaml::as_string)},
                  {"require", selectors_into(spec.constraints.require)},
                  {"prefer", selectors_into(spec.constraints.prefer)},
                  {"avoid", selectors_into(spec.constraints.avoid)},
                  {"migratable", into(spec.migratable, &Yaml::as_boolean)},
                  {"max_reschedules", into(spec.max_reschedules, count)}});
}

Result<> read_dependency(ServiceReader& reader, const Yaml& node) {
  reader.spec.depends_on[node.key] = {BERTH_TRY(node["condition"].as_enum<Condition>()),
                                      node.text_of("restart") == "true", node.text_of("required") == "false"};
  return {};
}

Readers service_readers(ServiceReader& reader) {
  ServiceSpec& spec = reader.spec;
  std::string& pull_policy = reader.out.pull_policies[reader.service.key] = "missing";
  Readers readers{{"image", into(spec.image, &Yaml::as_string)},
                  {"build", ignore},  // Read last, since it takes the image, the platform and the backend.
                  {"pull_policy", reader.one_of("missing always never build", &pull_policy)},
                  {"platform", into(spec.platform, &Yaml::as_string)},
                  {"runtime", ignore},  // Read last, beside x-berth.backend.
                  {"container_name", into(spec.container_name, &Yaml::as_string)},
                  {"labels", into(spec.labels, string_map)},
                  {"depends_on", reader.each(reader.by(read_dependency))},
                  {"profiles", ignore},
                  {"develop", ignore},  // Only `docker compose watch` reads it.
                  {"attach", ignore},   // `apply` follows no logs.
                  {"x-berth", extension_into(spec)}};
  for (const auto group : {process_readers, mount_readers, network_readers, deploy_readers})
    readers.merge(group(reader));
  return readers;
}

void read_service(const ComposeProject& project, const Yaml& service, RunnableProject& out, Strings& refusals) {
  const size_t earlier = refusals.size();
  ServiceReader reader(project, service, out, refusals);
  reader.spec.place = service.key_place.text();
  reader.read(service, service_readers(reader));
  if (const Yaml* runtime = service.find("runtime")) {
    const auto taken = set_runtime(reader.spec, runtime->text);
    if (!taken) reader.note(reader.refuse(*runtime, taken.error().message));
  }
  read_build(reader);
  complete_network(reader);
  complete_limits(reader);
  // A spec that lacks the refused keys could fail for that reason alone.
  if (refusals.size() > earlier) return;
  reader.note(validate(service.key, reader.spec).within(reader.spec.place, ": service ", quote(service.key)));
}

int64_t values_in(const Json& json) {
  int64_t count = 1;
  for (const Json& child : json) count += values_in(child);
  return count;
}

/// The daemon would refuse it too, but could name no line.
Result<> add_to_request(Budget::Size& request, const ServiceSpec& spec) {
  const Json json = to_json(spec);
  request = request + Budget::Size{values_in(json), std::ssize(json.text())};
  const bool too_many = request.values > static_cast<int64_t>(max_json_values);
  if (!too_many && request.bytes <= static_cast<int64_t>(max_json_bytes)) return {};
  return invalid(
      "with this service the project is too large to apply: more than ",
      too_many ? cat(max_json_values, " values") : format_bytes(max_json_bytes) + ", with secrets and configs");
}

}  // namespace

Result<RunnableProject> runnable(const ComposeProject& project) {
  RunnableProject out;
  Strings refusals;
  out.spec.inactive = project.inactive;
  if (const Yaml* stray = project.document.find("x-berth"))
    refusals.push_back(printable(cat(stray->key_place.text(), ": x-berth: this key belongs directly under a service")));
  declare_networks(project, out, refusals);
  declare_volumes(project, out.spec, refusals);
  check_file_sources(project, refusals);
  Budget::Size request;
  for (const Yaml& service : project.document["services"].children) {
    constexpr size_t enough_refusals = 10'000;
    if (refusals.size() > enough_refusals) break;
    read_service(project, service, out, refusals);
    const ServiceSpec& spec = out.spec.services.at(service.key);
    BERTH_TRY(add_to_request(request, spec).within(printable(spec.place), ": service ", quote(service.key)));
  }
  std::set<std::string> seen;
  std::erase_if(refusals, [&seen](const std::string& refusal) { return !seen.insert(refusal).second; });
  if (!refusals.empty()) return invalid(join(refusals, "\n"));
  return out;
}

}  // namespace berth::config
