// SPDX-License-Identifier: Apache-2.0
// The optional operations.
#include <sched.h>

#include <csignal>

#include "hosts/checker/cases/cases.hpp"

namespace berth::checker {
namespace {

Result<> try_exec(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::running(rig, {"write /tmp/mark inside", "wait"}));
  const std::string mark = instance.request.id + "-exec";
  const Strings steps{"read /tmp/mark", "env BERTH_CHECK", "input", "exit 7"};
  ClientStreams client = BERTH_TRY(exec_in(rig, instance.request.id, steps, mark));
  const int code = BERTH_TRY(client.await_exit(rig.step_deadline())).first;
  const Answers answers(steps, BERTH_TRY(client.read_to_end(rig.step_deadline())).output);
  BERTH_TRY(answers.understood());
  BERTH_TRY(answers.are({"inside", mark, "typed"}));
  BERTH_TRY(expect(code == 7, "the command exited with 7, and its control stream says ", code));

  ClientStreams leaver = BERTH_TRY(exec_in(rig, instance.request.id, {"wait"}, mark));
  BERTH_TRY(eventually(rig.step_deadline(), "no output came while the command ran",
                       [&] { return !leaver.read().output.empty(); }));
  leaver.hang_up();
  return eventually(rig.step_deadline(), "the command outlives its control stream",
                    [&] { return processes_of(mark).empty(); });
}

Result<> try_attach(Rig& rig) {
  const bool types = rig.declares("stdin");
  Instance instance = BERTH_TRY(types ? Instance::of(rig, {"input"}) : Instance::of(rig, {"echo"}, keep_talking));
  instance.request.streams.reset();
  instance.request.open_stdin = types;
  BERTH_TRY(instance.start());
  Streams streams = BERTH_TRY(instance.client.emplace().open(std::string(255, 'x')));
  BERTH_TRY(rig.call(operations::attach, {instance.request.id, std::move(streams)}));
  return BERTH_TRY(instance.await_answers()).are({types ? std::string(255, 'x') : ""});
}

Result<> try_logs(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::of(rig, {"chatter 100", "echo last"}));
  BERTH_TRY(instance.start());
  BERTH_TRY(instance.await_exit());
  BERTH_TRY(BERTH_TRY(instance.await_answers()).are({"", "last"}));
  const size_t size = BERTH_TRY(instance.output()).errors.size();
  return expect(size == 100 << 10, "of 102400 bytes on stderr, the log has ", size);
}

Result<> try_prepare(Rig& rig) {
  const images::ImageRecord image = BERTH_TRY(rig.test_host.images().find(workload_name)).first;
  const PrepareReply reply = BERTH_TRY(rig.call(operations::prepare, {image.name, image.digest}));
  BERTH_TRY(
      expect(reply.digest == image.digest, "the backend was asked for ", image.digest, " and answered ", reply.digest));
  const auto missing = rig.call(operations::prepare, {cat("localhost/", rig.backend.owner, ":missing")});
  return expect(!missing && missing.error().status == Status::not_found, "a missing image is not answered not_found");
}

Result<> try_preflight(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::of(rig, {"exit 4"}));
  BERTH_TRY(rig.call(operations::preflight, instance.request));
  BERTH_TRY(expect(!BERTH_TRY(instance.look()), "the instance is listed after only a preflight"));
  BERTH_TRY(instance.start());
  return instance.await_code(4);
}

Result<> try_stats(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::running(rig, {"spin 100", "wait"}));
  const StatsReply used = BERTH_TRY(rig.call(operations::stats, {instance.request.id}));
  return expect(used.memory_bytes > 0 && used.cpu_ns > 0 && used.pids > 0, "a busy instance uses ",
                to_json(used).text());
}

Result<> try_processes(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::running(rig, {"fork 2", "wait"}));
  const std::vector<int> listed = BERTH_TRY(rig.call(operations::processes, {instance.request.id})).pids;
  const std::vector<pid_t> marked = processes_of(instance.request.id);
  const auto found = std::ranges::count_if(marked, [&listed](pid_t it) { return contains(listed, it); });
  BERTH_TRY(expect(found >= 3, "of the workload's 3 processes, ", found, " are listed"));
  BERTH_TRY(expect(!contains(listed, ::getpid()), "the host is listed"));
  const auto mounts_of = [](int pid) { return read_link(AT_FDCWD, cat("/proc/", pid, "/ns/mnt")).value_or(""); };
  BERTH_TRY(
      expect(mounts_of(listed.front()) == mounts_of(listed.back()), "the first is not in the workload's namespaces"));
  BERTH_TRY(instance.stop(SIGKILL));
  BERTH_TRY(instance.await_exit());
  return expect(!rig.call(operations::processes, {instance.request.id}), "it succeeds for an instance that has ended");
}

Result<> try_update(Rig& rig) {
  if (!rig.declares("memory_bytes") || !rig.offers("exec")) return skip("the backend lacks memory_bytes or exec");
  const auto change = [](StartRequest& request) { request.memory_bytes = 48 * mebibyte; };
  const std::string id = BERTH_TRY(Instance::running(rig, {"wait"}, change)).request.id;
  const auto after = [&](const UpdateRequest& limits, const std::string& step) -> Result<Answers> {
    BERTH_TRY(rig.call(operations::update, limits));
    ClientStreams client = BERTH_TRY(exec_in(rig, id, {step}, id + "-exec"));
    BERTH_TRY(client.await_exit(rig.step_deadline()));
    return Answers({step}, BERTH_TRY(client.read_to_end(rig.step_deadline())).output);
  };
  BERTH_TRY(BERTH_TRY(after({id, 256 * mebibyte}, "allocate 64")).are({""}).within("with the limit raised"));
  if (const int cpu = ::sched_getcpu(); rig.declares("cpuset")) {
    const UpdateRequest pinned{.id = id, .memory_bytes = 256 * mebibyte, .cpuset = cat(cpu)};
    BERTH_TRY(BERTH_TRY(after(pinned, "processors")).are({cat(cpu)}));
  }
  BERTH_TRY(expect(!BERTH_TRY(after({id, 32 * mebibyte}, "allocate 64")).worked(0),
                   "with the limit lowered to 32 MiB, the workload used 64"));
  return BERTH_TRY(after({id}, "allocate 64")).are({""}).within("with the limit lifted");
}

Result<> with_volume(Rig& rig, const std::string& name, const std::string& step, const std::string& wanted) {
  if (!rig.declares("volumes")) return skip("the backend does not declare volumes");
  return expect_inside(rig, {step}, {wanted}, [&](auto& it) {
    it.volumes.push_back({rig.backend.owner, name, "/data"});
  });
}

Result<bool> is_listed(Rig& rig, const std::string& name) {
  const auto all = BERTH_TRY(rig.call(operations::volume_list, {})).volumes;
  return std::ranges::any_of(
      all, [&](const ListedVolume& it) { return it.project == rig.backend.owner && it.name == name; });
}

Result<> try_volume_remove(Rig& rig) {
  BERTH_TRY(with_volume(rig, "doomed", "write /data/file kept", ""));
  BERTH_TRY(expect(BERTH_TRY(is_listed(rig, "doomed")), "volume.list lacks a volume that was used"));
  BERTH_TRY(rig.call(operations::volume_remove, {rig.backend.owner, "doomed"}));
  BERTH_TRY(expect(!BERTH_TRY(is_listed(rig, "doomed")), "volume.list still has a volume that was removed"));
  return with_volume(rig, "doomed", "read /data/file", Answers::refusal);
}

Result<> try_volume_export(Rig& rig) {
  BERTH_TRY(with_volume(rig, "first", "write /data/file carried", ""));
  const std::string path = rig.backend.folder + "/volume.tar";
  const SharedFd written = BERTH_TRY(open_file(path, O_WRONLY | O_CREAT | O_TRUNC));
  BERTH_TRY(rig.call(operations::volume_export, {{rig.backend.owner, "first"}, written}));
  BERTH_TRY(expect(BERTH_TRY(read_file(path)).find("carried") != std::string::npos, "the tar lacks the volume's data"));
  if (!rig.offers("volume.import")) return {};
  const SharedFd tar = BERTH_TRY(open_file(path, O_RDONLY));
  BERTH_TRY(rig.call(operations::volume_import, {{rig.backend.owner, "second"}, tar}));
  return with_volume(rig, "second", "read /data/file", "carried");
}

}  // namespace

Result<ClientStreams> exec_in(Rig& rig, const std::string& id, const Strings& steps, const std::string& mark) {
  ClientStreams client;
  const Strings argv = BERTH_TRY(argv_for(rig, steps));
  ExecRequest request{id, argv, {"PATH=/bin", "BERTH_CHECK=" + mark}};
  request.streams = BERTH_TRY(client.open("typed"));
  BERTH_TRY(rig.call(operations::exec, request));
  return client;
}

Cases operation_cases() {
  return {
      operation("exec", "A command runs inside the instance, reports its exit, and ends with its control stream.",
                try_exec),
      operation("attach", "A client that attaches later can write and read.", try_attach),
      operation("logs", "The records hold all output, and end with one of stream 0.", try_logs),
      operation("prepare", "It answers with the digest that it was given, or not_found.", try_prepare),
      operation("preflight", "It passes a start that would work, and changes nothing.", try_preflight),
      operation("stats", "A running instance shows memory, processor time and processes.", try_stats),
      operation("processes", "It lists a running instance's processes, and no others.", try_processes),
      operation("update", "A limit can be raised, lowered and lifted.", try_update),
      operation("volume.remove", "A volume is listed until it is removed, and then its data is gone.",
                try_volume_remove),
      operation("volume.export", "An export holds the volume's data, and an import restores it.", try_volume_export),
  };
}

}  // namespace berth::checker
