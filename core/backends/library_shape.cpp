#include "core/backends/library.hpp"
#include "core/model/identity.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

Result<> check_abi(const berth_backend* backend) {
  if (backend == nullptr) return invalid("berth_backend_v1 returned nothing");
  if (backend->size >= offsetof(berth_backend, oldest_host_minor) && backend->abi_major != BERTH_ABI_MAJOR) {
    return invalid("it is built for ABI ", backend->abi_major, ", and this host has ABI ", BERTH_ABI_MAJOR);
  }
  // The size in ABI 1.0, however the struct grows.
  if (backend->size < offsetof(berth_backend, operations) + sizeof(void*)) {
    return invalid("its berth_backend has the size ", backend->size, ", which is too small for any ABI");
  }
  if (backend->oldest_host_minor > BERTH_ABI_MINOR) {
    return invalid("it needs a host with ABI ", BERTH_ABI_MAJOR, '.', backend->oldest_host_minor, ", and this is ",
                   BERTH_ABI_MAJOR, '.', BERTH_ABI_MINOR);
  }
  return {};
}

Result<Manifest> read_manifest(const char* text) {
  if (text == nullptr) return invalid("it is missing");
  Manifest manifest = BERTH_TRY(parse_as<Manifest>(text));
  if (!is_backend_name(manifest.name)) {
    return invalid("the name ", quote(manifest.name), " is not up to 32 of a-z, 0-9, '-' and '_', led by a letter");
  }
  const Strings offered{"keeper", "images", "archives", "network", "events", "log"};
  for (const std::string& service : manifest.services) {
    if (!contains(offered, service))
      return invalid("this host has no service ", quote(service), suggestion(service, offered));
  }
  for (const RawJson* schema : {&manifest.settings_schema, &manifest.options_schema}) {
    if (!schema->empty() && !schema->text.starts_with('{')) return invalid("a schema must be an object");
  }
  return manifest;
}

}  // namespace

Result<PluginDescription> describe_backend(const berth_backend* backend) {
  BERTH_TRY(check_abi(backend));
  PluginDescription description;
  description.manifest = BERTH_TRY(read_manifest(backend->manifest).within("its manifest"));
  for (const berth_operation* entry = backend->operations; entry != nullptr && entry->name != nullptr; ++entry) {
    if (entry->run != nullptr) description.operations.emplace_back(entry->name);
  }
  using namespace operations;
  for (const char* required : {probe.name, start.name, stop.name, destroy.name, list.name}) {
    if (!contains(description.operations, required))
      return invalid("it lacks the required operation ", quote(required));
  }
  return description;
}

}  // namespace berth
