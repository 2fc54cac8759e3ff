// SPDX-License-Identifier: Apache-2.0
// A service's `build`.
#include "core/config/compose/keys/keys.hpp"
#include "core/model/syntax/short_syntax.hpp"
#include "support/text.hpp"

namespace berth::config::compose {
namespace {

Result<> read_build_secret(ServiceReader& reader, BuildSpec& build, const Yaml& grant) {
  const Yaml* source = reader.project.document["secrets"].find(grant.text_of("source"));
  if (source == nullptr) return reader.refuse(grant, "there is no secret ", quote(grant.text_of("source")));
  // As with Compose, the Dockerfile's mount decides its owner and mode.
  const std::string& target = grant.text_of("target");
  build.secrets.insert_or_assign(target.empty() ? source->key : target, content_of(reader.project, *source));
  return {};
}

/// ID, ID=SOCKET, or a member of a map.
Result<> read_agent(BuildSpec& build, const Yaml& node) {
  const auto [id, socket] = cut(node.text, '=');
  build.agents[node.key.empty() ? std::string(id) : node.key] = node.key.empty() ? socket.value_or("") : node.text;
  return {};
}

Result<> read_build_platforms(ServiceReader& reader, BuildRequest& request, const Yaml& node) {
  const Strings platforms = BERTH_TRY(node.as_strings());
  // As `docker compose up` does, only the one that is to run is built.
  if (request.platform.empty() && platforms.size() == 1) request.platform = platforms.front();
  if (platforms.empty() || request.platform.empty() || contains(platforms, request.platform)) return {};
  return reader.refuse(node, "these do not include the service's platform, ", request.platform);
}

Readers build_readers(ServiceReader& reader, BuildSpec& build) {
  BuildRequest& request = build.request;
  const auto is_only_a_hint = [&reader](const Yaml& node) {
    if (!node.children.empty()) reader.warn(node, "berth has only the node's own build cache, so this has no effect");
    return Result<>();
  };
  return {{"context", into(build.context, &Yaml::as_string)},
          {"dockerfile", into(build.dockerfile, &Yaml::as_string)},
          {"dockerfile_inline", into(request.dockerfile, &Yaml::as_string)},
          {"target", into(request.target, &Yaml::as_string)},
          {"args", into(request.arguments, string_map)},
          {"labels", into(request.labels, string_map)},
          {"tags", into(request.tags, &Yaml::as_strings)},
          {"additional_contexts", into(build.contexts, string_map)},
          {"network", reader.one_of("default none host", &request.network)},
          {"isolation", reader.one_of("default")},
          {"entitlements", reader.each(reader.one_of("network.host"))},
          {"shm_size", into(request.shm_bytes, limit)},
          {"no_cache", into(request.no_cache, is_true)},
          {"no_cache_filter", into(request.no_cache_stages, &Yaml::as_strings)},
          {"pull", into(request.pull, is_true)},
          {"cache_from", is_only_a_hint},
          {"cache_to", is_only_a_hint},
          {"platforms", [&](const Yaml& node) { return read_build_platforms(reader, request, node); }},
          {"secrets", reader.each([&](const Yaml& node) { return read_build_secret(reader, build, node); })},
          {"ssh", reader.each([&](const Yaml& node) { return read_agent(build, node); })},
          {"ulimits", reader.each([&](const Yaml& node) { return into(request.ulimits[node.key], ulimit_of)(node); })},
          {"extra_hosts", reader.each([&](const Yaml& node) {
             add_extra_host(request.extra_hosts, node.text);
             return Result<>();
           })}};
}

}  // namespace

void read_build(ServiceReader& reader) {
  const Yaml* node = reader.service.find("build");
  if (node == nullptr) {
    if (reader.out.pull_policies.at(reader.service.key) == "build")
      reader.note(reader.refuse(reader.service["pull_policy"], "the service has no build"));
    return;
  }
  ServiceSpec& spec = reader.spec;
  BuildSpec& build = reader.out.builds[reader.service.key];
  BuildRequest& request = build.request;
  request.platform = spec.platform;
  reader.read(*node, build_readers(reader, build));
  if (request.network == "default") request.network.clear();
  if (!request.dockerfile.empty()) request.dockerfile_name = cat("the dockerfile_inline of ", reader.service.key);
  if (!request.dockerfile.empty() && !build.dockerfile.empty())
    reader.note(reader.refuse(*node, "give either dockerfile or dockerfile_inline"));
  build.may_be_pulled = !spec.image.empty();
  if (spec.image.empty()) spec.image = lower(cat(reader.project.name, '-', reader.service.key));
  request.tags.insert(request.tags.begin(), spec.image);
  // What must not run on the node's own kernel is not built on it either.
  if (spec.isolation == Isolation::vm) request.isolation = spec.isolation;
}

}  // namespace berth::config::compose
