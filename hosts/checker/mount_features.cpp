// The features that shape a workload's files.
#include "hosts/checker/cases.hpp"
#include "support/base64.hpp"
#include "support/files.hpp"

namespace berth::checker {
namespace {

Result<> read_only_root(Rig& rig) {
  return expect_inside(rig, [](auto& it) { it.read_only_root = true; },
                       {"read /seeded/file", "write /tmp/berth-check-new x", "write /seeded/file x"},
                       {Answers::anything, Answers::refusal, Answers::refusal});
}

/// Open to all, so that only the mount can refuse a write.
Result<std::string> folder_to_bind(const Rig& rig) {
  const std::string folder = cat(rig.subject.folder, "/bound-", rig.subject.round);
  BERTH_TRY(make_folders(folder));
  BERTH_TRY(write_file(folder + "/given", "from the node", 0644));
  ::chmod(folder.c_str(), 0777);
  return folder;
}

Result<> binds(Rig& rig) {
  const std::string folder = BERTH_TRY(folder_to_bind(rig));
  BERTH_TRY(expect_inside(rig,
                          [&](auto& it) {
                            it.binds = {{folder, "/mnt/a"}, {folder + "/made", "/mnt/b", true}};
                          },
                          {"read /mnt/a/given", "write /mnt/b/left behind"}, {"from the node", ""}));
  return expect(read_file(folder + "/made/left").value_or("") == "behind", "what it wrote did not reach the node");
}

Result<> read_only_binds(Rig& rig) {
  const std::string folder = BERTH_TRY(folder_to_bind(rig));
  return expect_inside(rig,
                       [&](auto& it) {
                         it.read_only_binds = {{folder, "/mnt/a"}};
                       },
                       {"read /mnt/a/given", "write /mnt/a/left x"}, {"from the node", Answers::refusal});
}

Result<> tmpfs(Rig& rig) {
  return expect_inside(rig,
                       [](auto& it) {
                         it.tmpfs = {{"/scratch", 4 * mebibyte, 0750}};
                       },
                       {"space /scratch", "stat /scratch", "fill /scratch/small 1", "fill /scratch/large 8"},
                       {cat(4 * mebibyte, " noexec"), "750 0 0", "", Answers::refusal});
}

Result<> shm_bytes(Rig& rig) {
  return expect_inside(rig, [](auto& it) { it.shm_bytes = 3 * mebibyte; },
                       {"fill /dev/shm/small 2", "fill /dev/shm/large 2"}, {"", Answers::refusal});
}

Result<> devices(Rig& rig) {
  return expect_inside(rig,
                       [](auto& it) {
                         it.devices = {{"/dev/zero", "/dev/given"}};
                       },
                       {"read /dev/given"}, {std::string(255, '0')});
}

Result<> volumes(Rig& rig) {
  VolumeMount volume{rig.subject.owner, "kept", "/seeded"};
  const auto mount = [&volume](StartRequest& it) { it.volumes = {volume}; };
  BERTH_TRY(expect_inside(rig, mount, {"read /seeded/file", "write /seeded/new kept"}, {"from the image", ""}));
  volume.read_only = true;
  return expect_inside(rig, mount, {"read /seeded/new", "write /seeded/new x"}, {"kept", Answers::refusal});
}

Result<> files(Rig& rig) {
  const PlacedFile secret{"/run/secrets/key", base64_encode("a secret"), 0440, 1234, 4321};
  return expect_inside(rig, [&](auto& it) { it.files = {secret}; },
                       {"read " + secret.target, "stat " + secret.target, cat("write ", secret.target, " x")},
                       {"a secret", "440 1234 4321", Answers::refusal});
}

Result<> hosts_file(Rig& rig) {
  return expect_inside(rig, [](auto& it) { it.hosts_file = "192.0.2.1 given\n"; }, {"read /etc/hosts"},
                       {"192.0.2.1 given|"});
}

Result<> resolv_conf(Rig& rig) {
  return expect_inside(rig, [](auto& it) { it.resolv_conf = "nameserver 192.0.2.53\n"; }, {"read /etc/resolv.conf"},
                       {"nameserver 192.0.2.53|"});
}

}  // namespace

Cases mount_features() {
  return {
      feature("read_only_root", "The workload cannot write to its root.", read_only_root),
      feature("binds", "The workload reads and writes that folder of the node's.", binds),
      feature("read_only_binds", "The workload reads that folder of the node's, and cannot write to it.",
              read_only_binds),
      feature("tmpfs", "The mount has that size and mode, and runs no programs.", tmpfs),
      feature("shm_bytes", "/dev/shm holds that much and no more.", shm_bytes),
      feature("devices", "The workload can use that device.", devices),
      feature("volumes", "A volume starts as the image's folder, outlasts the instance, and can be read-only.",
              volumes),
      feature("files", "The file has that content, mode and owner, and is read-only.", files),
      feature("hosts_file", "/etc/hosts has that text.", hosts_file),
      feature("resolv_conf", "/etc/resolv.conf has that text.", resolv_conf),
  };
}

}  // namespace berth::checker
