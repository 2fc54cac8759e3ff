// SPDX-License-Identifier: Apache-2.0
// The features that shape a workload's files.
#include <sys/mount.h>

#include "hosts/checker/cases/cases.hpp"
#include "internal/base64.hpp"

namespace berth::checker {
namespace {

/// Open to all, so that only the mount can refuse a write.
Result<std::string> folder_to_bind(const Rig& rig) {
  const std::string folder = cat(rig.backend.folder, "/bound-", rig.backend.round);
  BERTH_TRY(make_folders(folder));
  BERTH_TRY(write_file(folder + "/given", "from the node", 0644));
  ::chmod(folder.c_str(), 0777);
  return folder;
}

Result<> binds(Rig& rig) {
  const std::string folder = BERTH_TRY(folder_to_bind(rig));
  BERTH_TRY(expect_inside(rig, {"read /mnt/a/given", "write /mnt/b/left behind"}, {"from the node", ""}, [&](auto& it) {
    it.binds = {{folder, "/mnt/a"}, {folder + "/made", "/mnt/b", true}};
  }));
  return expect(read_file(folder + "/made/left").value_or("") == "behind",
                "what the workload wrote did not reach the node");
}

Result<> read_only_binds(Rig& rig) {
  const std::string folder = BERTH_TRY(folder_to_bind(rig));
  return expect_inside(rig, {"read /mnt/a/given", "write /mnt/a/left x"}, {"from the node", Answers::refusal},
                       [&](auto& it) {
                         it.read_only_binds.push_back({folder, "/mnt/a"});
                       });
}

/// `folder` is a shared mount.
Result<> mount_below_a_bind(Rig& rig, const std::string& folder) {
  const std::string late = folder + "/late";
  BERTH_TRY(make_folders(late));
  Instance instance =
      BERTH_TRY(Instance::of(rig, {"write /mnt/b/ready x", "await /mnt/a/late/given", "stat /mnt/b/late/given"}));
  instance.request.binds = {{folder, "/mnt/a", false, Propagation::slave}, {folder, "/mnt/b"}};
  BERTH_TRY(instance.start());
  BERTH_TRY(eventually(rig.step_deadline(), "what the workload wrote did not reach the node",
                       [&] { return exists(folder + "/ready"); }));
  if (::mount("tmpfs", late.c_str(), "tmpfs", 0, nullptr) != 0) return cannot("mount ", late);
  BERTH_TRY(write_file(late + "/given", {}));
  return BERTH_TRY(instance.await_answers()).are({"", "", Answers::refusal});
}

Result<> bind_propagation(Rig& rig) {
  const std::string folder = BERTH_TRY(folder_to_bind(rig));
  if (::mount("tmpfs", folder.c_str(), "tmpfs", 0, nullptr) != 0) return skip(cannot("mount ", folder).message);
  auto outcome = ::mount(nullptr, folder.c_str(), nullptr, MS_SHARED, nullptr) == 0
                     ? mount_below_a_bind(rig, folder)
                     : skip(cannot("share ", folder).message);
  ::umount2(folder.c_str(), MNT_DETACH);
  return outcome;
}

Result<> bind_seed(Rig& rig) {
  const std::string full = BERTH_TRY(folder_to_bind(rig));
  const std::string empty = full + "/empty";
  BERTH_TRY(make_folders(empty));
  const auto bind = [](const std::string& source) {
    return [source](StartRequest& request) { request.binds = {{.source = source, .target = "/seeded", .seed = true}}; };
  };
  BERTH_TRY(expect_inside(rig, {"read /seeded/file"}, {"from the image"}, bind(empty)));
  BERTH_TRY(
      expect(BERTH_TRY(list_folder(empty)) == Strings{"file"}, "the node's folder does not hold the image's file"));
  return expect_inside(rig, {"read /seeded/given", "read /seeded/file"}, {"from the node", Answers::refusal},
                       bind(full));
}

Result<> tmpfs_options(Rig& rig) {
  Instance instance =
      BERTH_TRY(Instance::of(rig, {"space /tenth", "space /fifth", "write /tenth/new x", "write /fifth/new x"}));
  instance.request.tmpfs = {{.target = "/tenth", .percent = 10, .flags = {"noatime"}},
                            {.target = "/fifth", .percent = 20, .flags = {"ro"}}};
  const Answers answers = BERTH_TRY(instance.run());
  BERTH_TRY(answers.are({Answers::anything, Answers::anything, "", Answers::refusal}));
  const auto bytes = [&answers](size_t step) {
    return parse_integer<int64_t>(cut(*answers.value(step), ' ').first).value_or(0);
  };
  return expect(bytes(0) > 0 && std::abs(bytes(1) - 2 * bytes(0)) < mebibyte, "10% of the memory is ", bytes(0),
                " bytes, and 20% is ", bytes(1));
}

Result<> volumes(Rig& rig) {
  VolumeMount volume{rig.backend.owner, "kept", "/seeded"};
  const auto mount = [&volume](StartRequest& it) { it.volumes = {volume}; };
  BERTH_TRY(expect_inside(rig, {"read /seeded/file", "write /seeded/new kept"}, {"from the image", ""}, mount));
  volume.read_only = true;
  return expect_inside(rig, {"read /seeded/new", "write /seeded/new x"}, {"kept", Answers::refusal}, mount);
}

Result<> volume_subpath(Rig& rig) {
  const auto mount = [&rig](const char* subpath) {
    return [&rig, subpath](StartRequest& request) {
      request.volumes = {{.project = rig.backend.owner, .name = "parts", .target = "/data", .subpath = subpath}};
    };
  };
  BERTH_TRY(expect_inside(rig, {"folder /data/part", "write /data/part/file inside", "link /data/out /"}, {"", "", ""},
                          mount("")));
  BERTH_TRY(expect_inside(rig, {"read /data/file"}, {"inside"}, mount("part")));
  for (const char* subpath : {"out", "absent"}) {
    Instance instance = BERTH_TRY(Instance::of(rig, {"exit 0"}, mount(subpath)));
    const bool ran = instance.start() && BERTH_TRY(instance.await_exit()).started;
    BERTH_TRY(expect(!ran, "the backend mounted the subpath ", quote(subpath), ", which is not in the volume"));
    BERTH_TRY(instance.destroy());
  }
  return {};
}

Result<> files(Rig& rig) {
  const PlacedFile secret{"/run/secrets/key", base64_encode("a secret"), 0440, 1234, 4321};
  BERTH_TRY(expect_inside(rig, {"read " + secret.target, "stat " + secret.target, cat("write ", secret.target, " x")},
                          {"a secret", "440 1234 4321", Answers::refusal}, [&](auto& it) { it.files = {secret}; }));
  const std::string source = BERTH_TRY(folder_to_bind(rig)) + "/given";
  const PlacedFile config{.target = "/config", .content_b64 = base64_encode("from the node"), .source = source};
  return expect_inside(rig, {"read /config", "write /config x"}, {"from the node", Answers::refusal},
                       [&](auto& it) { it.files = {config}; })
      .within("with a source");
}

}  // namespace

Cases mount_features() {
  return {
      feature("read_only_root", "The workload cannot write to its root.",
              {"read /seeded/file", "write /tmp/berth-check-new x", "write /seeded/file x"},
              {Answers::anything, Answers::refusal, Answers::refusal}, [](auto& it) { it.read_only_root = true; }),
      feature("binds", "The workload reads and writes that folder of the node's.", binds),
      feature("read_only_binds", "The workload reads that folder of the node's, and cannot write to it.",
              read_only_binds),
      feature("bind_propagation", "A later mount below the source reaches the workload, if the bind asks for that.",
              bind_propagation),
      feature("bind_seed", "An empty source takes the image's files, and any other is left alone.", bind_seed),
      feature("tmpfs_options", "The mount has that share of the memory, and those flags.", tmpfs_options),
      feature("tmpfs", "The mount has that size and mode, and runs no programs.",
              {"space /scratch", "stat /scratch", "fill /scratch/small 1", "fill /scratch/large 8"},
              {cat(4 * mebibyte, " noexec"), "750 0 0", "", Answers::refusal},
              [](auto& it) {
                it.tmpfs.push_back({"/scratch", 4 * mebibyte, 0750});
              }),
      feature("shm_bytes", "/dev/shm holds that much and no more.", {"fill /dev/shm/small 2", "fill /dev/shm/large 2"},
              {"", Answers::refusal}, [](auto& it) { it.shm_bytes = 3 * mebibyte; }),
      feature("devices", "The workload can use that device.", {"read /dev/given"}, {std::string(255, '0')},
              [](auto& it) {
                it.devices.push_back({"/dev/zero", "/dev/given"});
              }),
      // These major numbers are kept for local use, so no driver has them.
      feature("device_rules", "The workload may open the devices that a rule covers, and no others.",
              {"device 60", "device 61"}, {"", Answers::refusal}, [](auto& it) { it.device_rules = {"c 60:* r"}; }),
      feature("volumes", "A volume starts as the image's folder, outlasts the instance, and can be read-only.",
              volumes),
      feature("volume_subpath", "Only that part of the volume is mounted, and no link leads out of it.",
              volume_subpath),
      feature("files", "The file has that content, mode and owner, and is read-only.", files),
      feature("hosts_file", "/etc/hosts has that text.", {"read /etc/hosts"}, {"192.0.2.1 given|"},
              [](auto& it) { it.hosts_file = "192.0.2.1 given\n"; }),
      feature("resolv_conf", "/etc/resolv.conf has that text.", {"read /etc/resolv.conf"}, {"nameserver 192.0.2.53|"},
              [](auto& it) { it.resolv_conf = "nameserver 192.0.2.53\n"; }),
  };
}

}  // namespace berth::checker
