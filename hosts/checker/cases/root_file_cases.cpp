// SPDX-License-Identifier: Apache-2.0
// Reading, writing and comparing a container's files.
#include <sys/sysmacros.h>

#include <csignal>
#include <future>

#include "hosts/checker/cases/cases.hpp"
#include "hosts/checker/container_files.hpp"

namespace berth::checker {
namespace {

/// Not yet started. If the backend has volumes, one is at /seeded.
Result<Instance> container_of(Rig& rig, const Strings& steps, const Change& change = {}) {
  static int made = 0;
  if (!rig.declares("lasting_root")) return unclaimed();
  return Instance::of(rig, steps, [&](StartRequest& request) {
    request.lasting_root = request.id + "-root";
    if (rig.declares("volumes"))
      request.volumes = {{rig.backend.owner, root_named(rig, cat("files-", ++made)), "/seeded"}};
    if (change) change(request);
  });
}

/// A destroy alone may lose what the workload has not synced.
Result<> stop_and_destroy(Instance& instance) {
  BERTH_TRY(instance.stop(SIGKILL));
  BERTH_TRY(instance.await_exit());
  return instance.destroy();
}

Result<> is(std::string_view what, const std::string& found, const std::string& wanted) {
  return expect(found == wanted, what, " is ", quote(found), ", not ", quote(wanted));
}

Result<> is_refused(const auto& outcome, Status status, std::string_view what) {
  if (outcome) return broken(what, " succeeds");
  return expect(outcome.error().status == status, what, " fails with the wrong status: ", outcome.error().message);
}

Result<> try_root_stat(Rig& rig) {
  Instance instance = BERTH_TRY(container_of(rig, {"echo"}));
  ContainerFiles files(rig, instance);
  const FileStatus file = BERTH_TRY(files.stat("/../linked/file"));
  BERTH_TRY(expect(file.mode == (S_IFREG | 0644) && file.bytes == 14 && file.modified_ns > 0, "the image's file is ",
                   to_json(file).text()));
  const FileStatus link = BERTH_TRY(files.stat("/linked"));
  BERTH_TRY(expect(S_ISLNK(link.mode) && link.link_target == "/seeded", "the image's link is ", to_json(link).text()));
  BERTH_TRY(expect(S_ISDIR(BERTH_TRY(files.stat("/")).mode), "the root is not a folder"));
  return is_refused(files.stat("/tmp/missing"), Status::not_found, "root.stat of a missing file");
}

Result<> try_root_read(Rig& rig) {
  Instance instance = BERTH_TRY(container_of(rig, {"write /tmp/made here", "write /seeded/more there", "wait"}));
  ContainerFiles files(rig, instance);
  const auto reads = [&]() -> Result<> {
    BERTH_TRY(is("a file", outline(BERTH_TRY(files.read("/tmp/made", "other"))), "other=here"));
    BERTH_TRY(is("a folder", outline(BERTH_TRY(files.read("/seeded", "top"))),
                 "top/ top/file=from the image top/more=there"));
    return is("a folder with no name", outline(BERTH_TRY(files.read("/tmp"))), "made=here");
  };
  BERTH_TRY(instance.start_until_running());
  BERTH_TRY(reads().within("while it runs"));
  BERTH_TRY(stop_and_destroy(instance));
  BERTH_TRY(reads().within("after its instance was destroyed"));
  BERTH_TRY(is("a link", outline(BERTH_TRY(files.read("/linked", "it"))), "it=/seeded"));
  const TarItems whole = BERTH_TRY(files.read("/", "", true));
  const auto has = [&whole](const char* path) { return std::ranges::count(whole, path, &TarItem::path) == 1; };
  BERTH_TRY(expect(has("tmp/made") && has("seeded/file"), "the whole root lacks a file"));
  BERTH_TRY(expect(!rig.declares("volumes") || !has("seeded/more"), "without_mounts, the tar has a volume's file"));
  return is_refused(files.read("/missing"), Status::not_found, "root.read of a missing file");
}

Result<> write_before_start(Rig& rig) {
  Instance instance = BERTH_TRY(container_of(rig,
                                             {"read /tmp/new/deep/file", "stat /tmp/new/deep/file", "read /seeded/file",
                                              "read /seeded/given", "stat /seeded/given", "read /tmp/twin"},
                                             [&](auto& it) { it.user = rig.declares("user") ? "tester" : ""; }));
  ContainerFiles files(rig, instance);
  const Attributes odd{S_IFREG | 04755, 7, 8, 0, {1234567890, 0}};
  const Attributes device{.mode = S_IFCHR | 0600, .device = makedev(1, 3)};
  BERTH_TRY(files.write("/tmp", {{"new/deep/file", "early", odd},
                                 {"first", "same"},
                                 {"twin", "first", {.mode = S_IFREG | 0644}, true},
                                 {"null", "", device}}));
  BERTH_TRY(files.write("/linked", {{"given", "too"}}, [](RootWrite& it) { it.as_user = true; }));
  BERTH_TRY(expect(BERTH_TRY(files.stat("/tmp/new/deep/file")).modified_ns == 1234567890'000'000'000,
                   "a file lost its time"));
  BERTH_TRY(expect(BERTH_TRY(files.read("/tmp/null", "it")).at(0).attributes.device == device.device,
                   "a device lost its number"));
  return BERTH_TRY(instance.run())
      .are({"early", "4755 7 8", "from the image", "too", rig.declares("user") ? "644 1234 4321" : "644 0 0", "same"});
}

Result<> write_after_start(Rig& rig) {
  const std::string folder = rig.declares("volumes") ? "/seeded" : "/tmp";
  Instance instance = BERTH_TRY(container_of(rig, {"await " + folder + "/go", "read /etc/group"}));
  ContainerFiles files(rig, instance);
  BERTH_TRY(instance.start());
  const auto written = files.write("/etc", {{"group", "replaced"}});
  if (!written && written.error().status == Status::unsupported) return instance.destroy();
  BERTH_TRY(written);
  BERTH_TRY(files.write(folder, {{"go", ""}}));
  BERTH_TRY(BERTH_TRY(instance.await_answers()).are({"", "replaced"}));
  BERTH_TRY(instance.await_exit());

  BERTH_TRY(files.write("/tmp", {TarItem::folder("a"), {"a/inner", "1"}, {"b", "2"}}));
  const auto strict = [](RootWrite& it) { it.keep_types = true; };
  BERTH_TRY(expect(!files.write("/tmp", {{"a", "file"}}, strict), "with keep_types, a file replaced a folder"));
  BERTH_TRY(files.write("/tmp", {TarItem::folder("a"), TarItem::folder("b")}));
  BERTH_TRY(is("a folder that was written twice", outline(BERTH_TRY(files.read("/tmp/a"))), "inner=1"));
  BERTH_TRY(files.write("/tmp", {{"a", "file"}}));
  BERTH_TRY(is("a folder that a file replaced", outline(BERTH_TRY(files.read("/tmp/a", "a"))), "a=file"));
  BERTH_TRY(is_refused(files.write("/missing", {{"x", ""}}), Status::not_found, "a write to a missing folder"));
  return is_refused(files.write("/tmp/a", {{"x", ""}}), Status::invalid, "a write into a file");
}

Result<> write_read_only(Rig& rig) {
  if (!rig.declares("read_only_root") || !rig.declares("volumes")) return {};
  Instance instance = BERTH_TRY(container_of(rig, {"wait"}, [](StartRequest& request) {
    request.read_only_root = true;
    request.volumes.push_back({request.volumes[0].project, request.volumes[0].name + "-fixed", "/fixed", true});
  }));
  ContainerFiles files(rig, instance);
  const auto writes = [&]() -> Result<> {
    const auto written = files.write("/seeded", {{"x", ""}});
    if (!written) return written.error().status == Status::unsupported ? Result<>() : written;
    BERTH_TRY(is_refused(files.write("/tmp", {{"x", ""}}), Status::invalid, "a write to a read-only root"));
    return is_refused(files.write("/fixed", {{"x", ""}}), Status::invalid, "a write to a read-only volume");
  };
  BERTH_TRY(writes().within("before its start"));
  BERTH_TRY(instance.start_until_running());
  return writes().within("while it runs");
}

Result<> try_root_write(Rig& rig) {
  BERTH_TRY(write_before_start(rig));
  BERTH_TRY(write_after_start(rig));
  return write_read_only(rig);
}

Result<> stay_inside(Rig& rig) {
  if (!rig.offers("root.write")) return unclaimed();
  const std::string outside = rig.backend.outside();
  BERTH_TRY(make_folders(outside));
  BERTH_TRY(write_file(outside + "/kept", "the node's"));
  const Strings before = BERTH_TRY(list_folder(outside));
  Instance instance = BERTH_TRY(container_of(rig, {"wait"}));
  ContainerFiles files(rig, instance);
  const std::string climb = "../../../../../../../../../../../.." + outside;
  const auto tries = [&]() -> Result<> {
    for (const std::string& path : {std::string("/escape/kept"), cat('/', climb, "/kept")})
      BERTH_TRY(expect(!files.read(path), "root.read of ", quote(path), " found the node's file"));
    // Each may fail, or land inside.
    (void)files.write("/escape", {{"new", ""}});
    (void)files.write("/tmp", {{climb + "/new", ""}});
    (void)files.write("/tmp", {TarItem::link("out", outside), {"out/new", ""}});
    (void)files.write("/tmp", {TarItem::link("up", climb), {"up/new", ""}});
    (void)files.write("/tmp", {TarItem::link("one", outside + "/kept"), {"one", "spoilt"}});
    for (const std::string& target : {climb + "/kept", std::string("out/kept")})
      (void)files.write("/tmp", {{"hard", target, {.mode = S_IFREG | 0644}, true}});
    BERTH_TRY(expect(outline(files.read("/tmp/hard").value_or({})).empty(), "a hard link reached the node's file"));
    return expect(BERTH_TRY(list_folder(outside)) == before && BERTH_TRY(read_file(outside + "/kept")) == "the node's",
                  "root.write changed the node's files");
  };
  BERTH_TRY(tries().within("before its start"));
  BERTH_TRY(instance.start_until_running());
  return tries().within("while it runs");
}

/// It has made one of each kind of change, and has all that a backend may add to a root.
Result<Instance> changed_container(Rig& rig) {
  const Strings steps{"write /tmp/new text", "remove /linked",        "remove /seeded/file", "remove /seeded",
                      "folder /seeded",      "write /seeded/other x", "write /etc/group y",  "wait"};
  Instance instance = BERTH_TRY(container_of(rig, steps, [&rig](StartRequest& request) {
    for (VolumeMount& volume : request.volumes) volume.target = "/made/for/it";
    if (rig.declares("tmpfs")) request.tmpfs = {{"/scratch"}};
    if (rig.declares("files")) request.files = {{"/run/secrets/key", ""}};
    if (rig.declares("hostname")) request.hostname = "changed";
    if (rig.declares("resolv_conf")) request.resolv_conf = "nameserver 192.0.2.53\n";
  }));
  BERTH_TRY(is("before its start, the list of changes", BERTH_TRY(ContainerFiles(rig, instance).changes()), ""));
  BERTH_TRY(instance.start_until_running());
  return instance;
}

Result<> try_root_changes(Rig& rig) {
  Instance instance = BERTH_TRY(changed_container(rig));
  ContainerFiles files(rig, instance);
  const std::string wanted = "C/etc C/etc/group D/linked C/seeded D/seeded/file A/seeded/other C/tmp A/tmp/new";
  BERTH_TRY(is("while it runs, the list of changes", BERTH_TRY(files.changes()), wanted));
  BERTH_TRY(stop_and_destroy(instance));
  return is("the list of changes", BERTH_TRY(files.changes()), wanted);
}

Result<> try_root_diff(Rig& rig) {
  Instance instance = BERTH_TRY(changed_container(rig));
  BERTH_TRY(stop_and_destroy(instance));
  TarItems layer = BERTH_TRY(ContainerFiles(rig, instance).diff());
  for (TarItem& item : layer) {
    if (item.path == "seeded/.wh..wh..opq") item.path = "seeded/.wh.file";
  }
  return is("the layer", outline(layer),
            ".wh.linked= etc/ etc/group=y seeded/ seeded/.wh.file= seeded/other=x tmp/ tmp/new=text");
}

Result<> outlast_a_slow_reader(Rig& rig) {
  if (!rig.offers("root.read")) return unclaimed();
  Instance instance = BERTH_TRY(container_of(rig, {"fill /tmp/large 4", "wait"}));
  BERTH_TRY(instance.start_until_running());
  Pipe pipe = BERTH_TRY(make_pipe());
  RootRead request{{BERTH_TRY(ContainerFiles(rig, instance).access()), "/tmp"}};
  request.tar = std::move(pipe.write);
  auto reading =
      std::async(std::launch::async, [&] { return rig.call(operations::root_read, std::exchange(request, {})); });
  const Fd tar = std::move(pipe.read);  // It closes first, whatever happens.
  BERTH_TRY(rig.step_deadline().wait(tar.get()));
  BERTH_TRY(instance.destroy());
  auto removal = std::async(std::launch::async,
                            [&] { return rig.call(operations::root_remove, {instance.request.lasting_root}); });
  removal.wait_for(std::chrono::milliseconds(200));
  const Fd bytes = BERTH_TRY(memory_file(BERTH_TRY(FileReader(tar.get()).rest(SIZE_MAX))));
  BERTH_TRY(removal.get().within("during a root.read"));
  if (!reading.get()) return {};
  const TarItems items = BERTH_TRY(items_in(bytes.get()));
  return expect(items.size() == 1 && std::ssize(items[0].content) == 4 * mebibyte,
                "root.read succeeded with part of a tar");
}

}  // namespace

Cases root_file_cases() {
  return {
      operation("root.stat", "It describes a file, a folder or a link, or answers not_found.", try_root_stat),
      operation("root.read", "It gives the files that the workload sees, whether or not that runs.", try_root_read),
      operation("root.write", "The workload finds the files, and what is read-only is refused.", try_root_write),
      operation("root.changes", "It has the workload's changes, and none of the backend's.", try_root_changes),
      operation("root.diff", "The layer has the workload's changes, and none of the backend's.", try_root_diff),
      {"roots.links", "files-of-a-container", "No link or .. in a path or a tar leads to the node's files.",
       stay_inside},
      {"roots.slow-reader", "files-of-a-container", "A root can be removed during a read, which is whole or fails.",
       outlast_a_slow_reader},
  };
}

}  // namespace berth::checker
