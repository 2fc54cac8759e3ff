// SPDX-License-Identifier: Apache-2.0
// What a library must leave alone in the process that loads it.
#include <sys/wait.h>

#include "hosts/checker/cases/cases.hpp"

namespace berth::checker {
namespace {

/// Whether the calls work is for other cases to say.
Result<> call_every_operation(Rig& rig) {
  const VolumeRef volume{rig.backend.owner, "state"};
  Instance instance = BERTH_TRY(Instance::of(rig, {"wait"}));
  const std::string& id = instance.request.id;
  if (rig.declares("volumes")) instance.request.volumes = {{volume.project, volume.name, "/data"}};
  if (rig.declares("lasting_root")) instance.request.lasting_root = id;
  const auto call = [&rig]<class Request, class Reply>(const Operation<Request, Reply>& operation,
                                                       const std::type_identity_t<Request>& request) {
    if (rig.offers(operation.name)) (void)rig.call(operation, request);
  };
  call(operations::preflight, instance.request);
  BERTH_TRY(instance.start());
  (void)instance.await_answers();
  if (rig.offers("exec")) (void)exec_in(rig, id, {"exit 0"}, id);
  ClientStreams client;
  Streams streams = BERTH_TRY(client.open());
  call(operations::attach, {id, std::move(streams)});
  call(operations::stats, {id});
  call(operations::pause, {id});
  call(operations::unpause, {id});
  call(operations::stop, {id, SIGKILL});
  BERTH_TRY(instance.await_exit());
  BERTH_TRY(instance.destroy());
  const SharedFd tar = BERTH_TRY(memory_file({}));
  call(operations::volume_export, {volume, tar});
  ::lseek(tar.get(), 0, SEEK_SET);
  call(operations::volume_import, {{volume.project, "copy"}, tar});
  clear_away(rig);
  return {};
}

/// A child that has ended, and waits for the host to reap it.
Result<pid_t> leave_a_zombie() {
  const pid_t child = ::fork();
  if (child == 0) ::_exit(0);
  if (child < 0) return skip(cannot("start a process").message);
  siginfo_t ended{};
  ::waitid(P_PID, child, &ended, WEXITED | WNOWAIT);
  return child;
}

Result<> leaves_the_process_alone(Rig& rig) {
  Strings changes = rig.test_host.process_at_start().changes();
  // A backend that set the usual values would seem to change nothing.
  ::umask(S_IWGRP);
  if (real_path(".").value_or("/") == "/") (void)!::chdir(rig.backend.folder.c_str());
  const ProcessState before;
  const pid_t zombie = BERTH_TRY(leave_a_zombie());
  BERTH_TRY(rig.reopen());
  BERTH_TRY(call_every_operation(rig));
  BERTH_TRY(rig.reopen());
  for (const std::string& change : before.changes()) {
    if (!contains(changes, change)) changes.push_back(change);
  }

  Strings deeds;
  if (!changes.empty()) deeds.push_back("changed " + join(changes));
  if (::waitpid(zombie, nullptr, WNOHANG) != zombie) deeds.emplace_back("reaped a child that it had not started");
  if (deeds.empty()) return {};
  const std::string what = cat("the backend ", join(deeds, ", and "));
  if (rig.backend.description.manifest.hosting == Hosting::daemon)
    return broken(what, ", and its manifest asks to be loaded in the daemon");
  return flag(what, "; that is harmless in a runner, but do not give it `hosting: daemon`");
}

}  // namespace

Case process_state_case() {
  return {"process-state",          "the-library", "A library leaves alone what belongs to the whole process.",
          leaves_the_process_alone, nullptr,       true};
}

}  // namespace berth::checker
