// SPDX-License-Identifier: Apache-2.0
#include "core/build/context/git.hpp"

#include <csignal>

#include "core/build/context/folder_tree.hpp"
#include "core/build/dockerfile/copy_instruction.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/reader.hpp"
#include "support/text.hpp"

namespace berth::build {
namespace {

class Git {
 public:
  Git(const std::string& folder, const std::optional<Strings>& environment, const Deadline& deadline)
      : deadline_(deadline) {
    if (environment) {
      command_.insert(command_.end(), {"-i", cat("PATH=", usual_path), "GIT_CONFIG_NOSYSTEM=1",
                                       "GIT_SSH_COMMAND=ssh -F none -o IdentityFile=none -o BatchMode=yes "
                                       "-o StrictHostKeyChecking=accept-new -o UserKnownHostsFile=/dev/null"});
      command_.insert(command_.end(), environment->begin(), environment->end());
    }
    // So that no submodule can name a folder of this machine.
    command_.insert(command_.end(),
                    {"GIT_ALLOW_PROTOCOL=http:https:git:ssh", "GIT_TERMINAL_PROMPT=0", "git", "-C", folder});
  }

  Result<std::string> run(const Strings& arguments) const {
    Strings argv = command_;
    argv.insert(argv.end(), arguments.begin(), arguments.end());
    const Fd output = BERTH_TRY(memory_file({}));
    Child child = BERTH_TRY(Child::spawn(argv, {-1, output.get(), output.get()}));
    const auto status = child.wait(deadline_);
    if (!status) ::kill(-child.pid(), SIGKILL);
    BERTH_TRY(Result<int>(status));
    const std::string text(trim(FileReader(output.get(), 0, 2000).rest(2000).value_or("")));
    if (*status == 0) return text;
    if (WEXITSTATUS(*status) == 127) return fail(Status::unavailable, "this needs the program git; install it");
    return fail(Status::failed, "git ", arguments.front(), " failed: ", printable(without_passwords(text)));
  }

 private:
  Strings command_{"env"};
  const Deadline& deadline_;
};

/// A server gives a commit by a short hash, and some by any hash, only with its whole history.
Result<std::string> fetch_commit(const Git& git, const std::string& ref) {
  auto fetched = git.run({"fetch", "-q", "--depth=1", "origin", "--", ref});
  if (fetched) return "FETCH_HEAD";
  if (!consists_of(ref, "0123456789abcdef")) return fetched;
  BERTH_TRY(git.run({"fetch", "-q", "--tags", "origin"}));
  return ref;
}

}  // namespace

Result<std::string> check_out(const GitSource& source, const std::string& checksum, const std::string& folder,
                              const std::optional<Strings>& environment, const Deadline& deadline) {
  const Git git(folder, environment, deadline);
  BERTH_TRY(git.run({"init", "-q", "--template=", "--initial-branch=main"}));
  BERTH_TRY(git.run({"remote", "add", "--", "origin", source.repository}));
  const std::string wanted = BERTH_TRY(fetch_commit(git, source.ref.empty() ? "HEAD" : source.ref));
  BERTH_TRY(git.run({"checkout", "-q", "--detach", wanted}));
  const std::string commit = BERTH_TRY(git.run({"rev-parse", "HEAD"}));
  if (!commit.starts_with(checksum)) return invalid("its commit is ", commit, ", not ", checksum);
  if (exists(folder + "/.gitmodules"))
    BERTH_TRY(git.run({"submodule", "update", "-q", "--init", "--recursive", "--depth=1"}));
  BERTH_TRY(git.run({"remote", "set-url", "--", "origin", without_passwords(source.repository)}));
  BERTH_TRY(remove_tree(folder + (source.keeps_git_dir ? "/.git/FETCH_HEAD" : "/.git")));
  const FoundPath part = BERTH_TRY(follow(FolderTree(folder, FolderTree::Owners::root), source.folder));
  if (!part.entry || !part.entry->is_folder()) return invalid("the repository has no folder ", quote(source.folder));
  return path_in(folder, part.path);
}

}  // namespace berth::build
