#include "core/config/compose_extension.hpp"

#include "core/config/daemon_file.hpp"
#include "core/config/schema_reader.hpp"
#include "core/model/egress.hpp"

namespace berth {
namespace {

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
    return node.here(validate(Siting{.require = selectors}));
  };
}

}  // namespace

Result<> read_extension(const Yaml& node, ServiceSpec& spec) {
  const auto count = [](const Yaml& value) { return value.as_integer(0, INT32_MAX); };
  return node.read_members({{"backend", into(spec.backend, &Yaml::as_string)},
                            {"traffic", into(spec.traffic, &Yaml::as_enum<Traffic>)},
                            {"host_access", into(spec.host_access, &Yaml::as_boolean)},
                            {"egress", into(spec.egress, read_egress)},
                            {"isolation", into(spec.isolation, &Yaml::as_enum<Isolation>)},
                            {"options", into(spec.options, read_options)},
                            {"node", into(spec.siting.node, &Yaml::as_string)},
                            {"require", selectors_into(spec.siting.require)},
                            {"prefer", selectors_into(spec.siting.prefer)},
                            {"avoid", selectors_into(spec.siting.avoid)},
                            {"migratable", into(spec.migratable, &Yaml::as_boolean)},
                            {"max_reschedules", into(spec.max_reschedules, count)}});
}

}  // namespace berth
