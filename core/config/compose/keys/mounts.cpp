// SPDX-License-Identifier: Apache-2.0
// Volumes, binds, tmpfs, secrets, configs and devices.
#include "core/config/compose/keys/keys.hpp"
#include "core/model/protocol/limits.hpp"
#include "core/model/syntax/short_syntax.hpp"
#include "internal/base64.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::config::compose {
namespace {

/// Docker's own limit on a secret is about half of this.
constexpr size_t max_file_bytes = size_t{1} << 20;

bool is_folder(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

/// Relabelling does nothing where SELinux is off, and berth cannot do it where it is on.
Result<> check_selinux(ServiceReader& reader, const Yaml& node) {
  return exists("/sys/fs/selinux/enforce") ? reader.refuse(node, "berth does not relabel files") : Result<>();
}

Result<> read_bind(ServiceReader& reader, const Yaml& node, bool read_only) {
  std::string spread;
  reader.read(node["bind"], {{"create_host_path", ignore},
                             {"propagation", reader.one_of("rprivate private rslave slave rshared shared", &spread)},
                             {"recursive", reader.one_of("enabled")},
                             {"selinux", reader.by(check_selinux)}});
  const Bind bind{.source = node.text_of("source"),
                  .target = node.text_of("target"),
                  .create = node.find("bind") != nullptr && node["bind"].find("create_host_path") == nullptr,
                  .propagation = spread.ends_with("slave")    ? Propagation::slave
                                 : spread.ends_with("shared") ? Propagation::shared
                                                              : Propagation::none};
  (read_only ? reader.spec.read_only_binds : reader.spec.binds).push_back(bind);
  return {};
}

Result<> read_mount(ServiceReader& reader, const Yaml& node) {
  const std::string& type = node.text_of("type");
  // Consistency has no meaning on Linux.
  Readers readers = ignoring("source target read_only consistency", {{"type", reader.one_of("bind volume tmpfs")}});
  for (const std::string& kind : words("bind volume tmpfs")) {
    readers[kind] = [&reader, &type](const Yaml& options) -> Result<> {
      if (options.key == type) return {};
      for (const Yaml& option : options.children) {
        if (option.key == "selinux") BERTH_TRY(check_selinux(reader, option));
        if (option.key != "selinux")
          reader.warn(option, "the option has no effect on a mount of type ", type, ", as on Docker");
      }
      return {};
    };
  }
  reader.read(node, readers);
  const bool read_only = node.text_of("read_only") == "true";
  if (type == "bind") return read_bind(reader, node, read_only);
  const std::string& target = node.text_of("target");
  if (type == "volume") {
    VolumeMount& mount = reader.spec.volumes.emplace_back(
        VolumeMount{.name = node.text_of("source"), .target = target, .read_only = read_only});
    reader.read(node[type],
                {{"nocopy", into(mount.no_copy, is_true)}, {"subpath", into(mount.subpath, &Yaml::as_string)}});
  } else if (type == "tmpfs") {
    Tmpfs& tmpfs = reader.spec.tmpfs.emplace_back(Tmpfs{target});
    if (read_only) tmpfs.flags = {"ro"};
    reader.read(node[type], {{"size", into(tmpfs.bytes, limit)}, {"mode", into(tmpfs.mode, count)}});
  }
  return {};
}

Result<> read_tmpfs(ServiceReader& reader, const Yaml& node) {
  auto tmpfs = parse_tmpfs(node.text);
  if (!tmpfs) return reader.refuse(node, "tmpfs: ", tmpfs.error().message);
  reader.spec.tmpfs.push_back(tmpfs.take());
  return {};
}

Result<> read_volumes_from(ServiceReader& reader, const Yaml& node) {
  const bool container = node.text.starts_with("container:");
  const auto [name, mode] = cut(std::string_view(node.text).substr(container ? 10 : 0), ':');
  if (mode && mode != "ro" && mode != "rw")
    return reader.refuse(node, "volumes_from: ", quote(node.text), " is not SERVICE, SERVICE:ro or SERVICE:rw");
  VolumesFrom from{BERTH_TRY(reader.other_service(node, container ? "container" : "service", name))};
  // On Docker, rw does not make writable what the other service has read-only.
  if (mode == "ro") from.read_only = true;
  reader.spec.volumes_from.push_back(std::move(from));
  return {};
}

Result<> read_grant(ServiceReader& reader, const Yaml& grant, const char* section, const char* folder) {
  const Yaml& source = reader.project.document[section][grant.text_of("source")];
  const std::string& target = grant.text_of(grant.text_of("target").empty() ? "source" : "target");
  PlacedFile file{target.starts_with('/') ? target : folder + target};
  if (is_folder(source.text_of("file"))) {
    reader.read(grant, ignoring("source target"));
    reader.spec.read_only_binds.push_back({source.text_of("file"), file.target});
    return {};
  }
  reader.read(grant, ignoring("source target mode", {{"uid", into(file.uid, count)}, {"gid", into(file.gid, count)}}));
  file.mode = parse_integer<uint32_t>(grant.text_of("mode"), 8).value_or(file.mode);
  if (reader.file_bytes > max_json_bytes) return {};
  file.content_b64 = base64_encode(BERTH_TRY(content_of(reader.project, source)));
  reader.file_bytes += file.content_b64.size();
  if (const Yaml* from = source.find("file")) reader.spec.file_sources[file.target] = from->text;
  reader.spec.files.push_back(std::move(file));
  return {};
}

Result<> read_device(ServiceReader& reader, const Yaml& node) {
  Device& device = reader.spec.devices.emplace_back(Device{node.text_of("source"), node.text_of("source")});
  reader.read(node, {{"source", ignore},
                     {"target", into(device.target, &Yaml::as_string)},
                     {"permissions", into(device.access, &Yaml::as_string)}});
  return {};
}

/// The local driver's options are those of mount(8). Only a bind needs no mount of berth's own.
Result<> read_driver_options(const KeyReader& reader, const Yaml& node, VolumeSpec& volume) {
  if (node.children.empty()) return {};
  const Strings options = split(node.text_of("o"), ',');
  if (!contains(options, "bind") && !contains(options, "rbind")) {
    return reader.refuse(node, "berth mounts no ", quote(node.text_of("type")),
                         " volume; mount it on the node, and use type: none, o: bind and that folder as the device");
  }
  reader.read(node, ignoring("type o device"));  // A bind has no type.
  for (const std::string& option : options) {
    if (option == "ro" || option == "rw") {
      volume.read_only = option == "ro";
    } else if (!contains(words("bind rbind defaults"), option)) {
      return reader.refuse(node["o"], quote(option), " is not supported; use bind, with ro or rw");
    }
  }
  volume.device = node.text_of("device");
  if (volume.device.starts_with('/')) return {};
  return reader.refuse(node, "the device must be the absolute path of a folder, and is ", quote(volume.device));
}

}  // namespace

Readers mount_readers(ServiceReader& reader) {
  const auto grants = [&reader](const char* section, const char* folder) {
    return reader.each([&reader, section, folder](const Yaml& it) { return read_grant(reader, it, section, folder); });
  };
  return {{"volumes", reader.each(reader.by(read_mount))},
          {"volumes_from", reader.each(reader.by(read_volumes_from))},
          {"tmpfs", reader.each(reader.by(read_tmpfs))},
          {"secrets", grants("secrets", "/run/secrets/")},
          {"configs", grants("configs", "/")},
          {"devices", reader.each(reader.by(read_device))},
          {"device_cgroup_rules", into(reader.spec.device_rules, &Yaml::as_strings)},
          {"shm_size", into(reader.spec.shm_bytes, number)},
          {"read_only", into(reader.spec.read_only_root, is_true)}};
}

void declare_volumes(const ComposeProject& project, ProjectSpec& spec, Strings& refusals) {
  for (const Yaml& node : project.document["volumes"].children) {
    const KeyReader reader("volume", node, refusals);
    VolumeSpec& volume = spec.volumes[node.key];
    Readers readers = declaration_readers(project, node, volume);
    readers["driver"] = reader.one_of("local");
    readers["driver_opts"] = [&](const Yaml& options) { return read_driver_options(reader, options, volume); };
    reader.read(node, readers);
  }
}

Result<std::string> content_of(const ComposeProject& project, const Yaml& source) {
  if (const Yaml* file = source.find("file")) return file->here(read_file(file->text, max_file_bytes));
  const std::string& variable = source.text_of("environment");
  if (variable.empty()) return source.text_of("content");
  const std::string place = source["environment"].place.text();
  if (project.included_values.contains(place)) return project.included_values.at(place);
  if (project.variables.contains(variable)) return project.variables.at(variable);
  return source["environment"].error("the variable ", variable, " is not set");
}

void check_file_sources(const ComposeProject& project, Strings& refusals) {
  const Readers readers = ignoring("name labels file environment content");
  for (const Yaml& node : project.document["secrets"].children) KeyReader("secret", node, refusals).read(node, readers);
  for (const Yaml& node : project.document["configs"].children) KeyReader("config", node, refusals).read(node, readers);
}

}  // namespace berth::config::compose
