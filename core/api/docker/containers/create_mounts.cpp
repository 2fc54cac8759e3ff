// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/containers/create_request.hpp"
#include "core/model/syntax/short_syntax.hpp"
#include "support/text.hpp"

namespace berth::api::docker {
namespace {

std::optional<Propagation> propagation_called(std::string_view name) {
  if (name == "private" || name == "rprivate") return Propagation::none;
  if (name == "slave" || name == "rslave") return Propagation::slave;
  return name == "shared" || name == "rshared" ? std::optional(Propagation::shared) : std::nullopt;
}

void add_volume_mount(CreateRequest& request, VolumeMount mount, VolumeSpec volume) {
  volume.name = mount.name;
  mount.name.empty() ? request.anonymous.emplace(mount.target, std::move(volume))
                     : request.volumes.emplace(mount.name, std::move(volume));
  request.spec.volumes.push_back(std::move(mount));
}

/// [SOURCE:]TARGET[:OPTIONS]
Result<> read_bind_text(const std::string& text, CreateRequest& request) {
  const Strings parts = split(text, ':');
  if (parts.empty() || parts.size() > 3 || contains(parts, "")) return invalid("it is not SOURCE:TARGET[:OPTIONS]");
  Bind bind{parts.size() > 1 ? parts[0] : "", parts[parts.size() > 1 ? 1 : 0], true};
  VolumeMount volume{.name = bind.source, .target = bind.target};
  const bool is_path = bind.source.starts_with('/');
  for (const std::string& option : parts.size() == 3 ? split(parts[2], ',') : Strings()) {
    const auto propagation = is_path ? propagation_called(option) : std::nullopt;
    if (propagation) {
      bind.propagation = *propagation;
    } else if (option == "nocopy" && !is_path) {
      volume.no_copy = true;
    } else if (option == "ro" || option == "rw") {
      volume.read_only = option == "ro";
    } else if (!contains(words("z Z cached delegated consistent"), option)) {  // They are for SELinux and for macOS.
      return invalid("invalid mode: ", printable(option));
    }
  }
  if (is_path) {
    (volume.read_only ? request.spec.read_only_binds : request.spec.binds).push_back(std::move(bind));
  } else {
    add_volume_mount(request, std::move(volume), {});
  }
  return {};
}

Result<> read_bind_mount(const Fields& mount, ServiceSpec& spec) {
  const Fields options = mount.object("BindOptions");
  BERTH_TRY(refuse_settings(options, "NonRecursive ReadOnlyNonRecursive"));
  const auto propagation = propagation_called(options.has("Propagation") ? options.text("Propagation") : "private");
  if (!propagation)
    return invalid(options.path_of("Propagation"), ": invalid propagation mode ", quote(options.text("Propagation")));
  (mount.flag("ReadOnly") ? spec.read_only_binds : spec.binds)
      .push_back({mount.text("Source"), mount.text("Target"), options.flag("CreateMountpoint"), *propagation});
  return {};
}

Result<> read_volume_mount(const Fields& mount, CreateRequest& request) {
  const Fields options = mount.object("VolumeOptions");
  const Fields driver = options.object("DriverConfig");
  VolumeSpec volume{{.labels = options.map("Labels")}};
  BERTH_TRY(read_volume_driver(volume, driver.text("Name"), driver.map("Options")));
  add_volume_mount(request,
                   {{},
                    mount.text("Source"),
                    mount.text("Target"),
                    mount.flag("ReadOnly"),
                    options.flag("NoCopy"),
                    options.text("Subpath")},
                   std::move(volume));
  return {};
}

Result<> read_tmpfs_mount(const Fields& mount, ServiceSpec& spec) {
  const Fields options = mount.object("TmpfsOptions");
  BERTH_TRY(refuse_settings(options, "Options"));
  Tmpfs& tmpfs = spec.tmpfs.emplace_back(Tmpfs{mount.text("Target"), options.number("SizeBytes")});
  if (options.has("Mode")) tmpfs.mode = static_cast<uint32_t>(options.number("Mode") & 07777);
  if (mount.flag("ReadOnly")) tmpfs.flags.emplace_back("ro");
  return {};
}

Result<> read_typed_mount(const Fields& mount, CreateRequest& request) {
  const std::string type = mount.text("Type");
  if (type == "bind") return read_bind_mount(mount, request.spec);
  if (type == "volume") return read_volume_mount(mount, request);
  if (type == "tmpfs") return read_tmpfs_mount(mount, request.spec);
  return invalid(mount.path_of("Type"), ": ", quote(type), " is not supported; berth has bind, volume and tmpfs");
}

}  // namespace

Result<> read_volume_driver(VolumeSpec& volume, const std::string& driver, const StringMap& options) {
  if (!driver.empty() && driver != "local")
    return fail(Status::not_found, "there is no volume driver ", quote(driver), "; berth has only local");
  if (options.empty()) return {};
  const auto option = [&options](const char* name) { return options.contains(name) ? options.at(name) : ""; };
  Strings flags = split(option("o"), ',');
  volume.read_only = std::erase(flags, "ro") > 0;
  std::erase(flags, "rw");
  const auto is_known = [](const auto& it) { return contains(words("type o device"), it.first); };
  if ((flags != Strings{"bind"} && flags != Strings{"rbind"}) || option("device").empty() ||
      !std::ranges::all_of(options, is_known))
    return invalid(
        "the only volume options that berth has are type=none, o=bind and device=FOLDER; mount anything else on the "
        "node, and bind that");
  volume.device = option("device");
  volume.annotations["docker.options"] = to_json(options).text();
  return {};
}

Result<> read_mounts(const Fields& host, CreateRequest& request) {
  VolumeSpec unused;
  BERTH_TRY(read_volume_driver(unused, host.text("VolumeDriver"), {}));
  for (const std::string& text : host.list("Binds"))
    BERTH_TRY(read_bind_text(text, request).within("invalid volume specification ", quote(text)));
  for (const Fields& mount : host.objects("Mounts")) BERTH_TRY(read_typed_mount(mount, request));
  for (const auto& [target, options] : host.map("Tmpfs")) {
    Tmpfs tmpfs = BERTH_TRY(
        parse_tmpfs(options.empty() ? "/tmpfs" : "/tmpfs:" + options).within("HostConfig.Tmpfs: ", printable(target)));
    tmpfs.target = target;
    request.spec.tmpfs.push_back(std::move(tmpfs));
  }
  for (const std::string& text : host.list("VolumesFrom")) {
    const auto [container, mode] = cut(text, ':');
    if (mode && mode != "ro" && mode != "rw") return invalid("HostConfig.VolumesFrom: invalid mode ", quote(*mode));
    request.volumes_from.push_back({std::string(container), mode ? std::optional(mode == "ro") : std::nullopt});
  }
  return {};
}

}  // namespace berth::api::docker
