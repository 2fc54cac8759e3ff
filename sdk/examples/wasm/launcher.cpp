// SPDX-License-Identifier: Apache-2.0
// Runs under the keeper, as PID 1 of new namespaces. It gives wasmer a root with little in it but the image, and runs
// it there as nobody, so that a fault in wasmer's own sandbox does not open the node to a module.
#include <grp.h>
#include <sys/mount.h>
#include <sys/prctl.h>

#include <filesystem>

#include "package.hpp"
#include "support/files.hpp"
#include "support/launch.hpp"
#include "support/rooted.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth::wasm {
namespace {

namespace fs = std::filesystem;

constexpr uid_t nobody = 65534;
constexpr unsigned long for_data = MS_NODEV | MS_NOEXEC;
constexpr unsigned long for_programs = MS_NODEV | MS_RDONLY;

/// `target` is in wasmer's root, which is the working folder.
Result<> mount_bind(const std::string& source, const std::string& target, unsigned long flags) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(source, ignored);
  BERTH_TRY(make_folders(is_folder ? target : parent_of(target), 0755));
  if (!is_folder) BERTH_TRY(write_file(target, ""));
  if (::mount(source.c_str(), target.c_str(), nullptr, MS_BIND, nullptr) != 0 ||
      ::mount(nullptr, target.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_NOSUID | flags, nullptr) != 0) {
    return cannot("bind ", source);
  }
  return {};
}

/// WASI has no users or modes, so all of the module's copy of the image is its own. wasmer opens some files for writing
/// even to read them.
Result<> hand_over(const std::string& folder) {
  if (::chown(folder.c_str(), nobody, nobody) != 0 || ::chmod(folder.c_str(), S_IRWXU) != 0)
    return cannot("hand over ", folder);
  std::error_code error;
  for (fs::recursive_directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    const char* path = it->path().c_str();
    if (::lchown(path, nobody, nobody) != 0 || (!it->is_symlink(error) && ::chmod(path, S_IRWXU) != 0))
      return cannot("hand over ", path);
  }
  return error ? fail(Status::failed, "cannot list the image's files: ", error.message()) : Result<>();
}

/// wasmer mounts no folder on /. So each folder of the root is a volume, and its files go into the package. Returns
/// the options for the volumes.
Result<Strings> share_image(const Plan& plan) {
  const Fd root = BERTH_TRY(open_file(plan.root(), O_PATH | O_DIRECTORY));
  const std::string top = cat(plan.folder, '/', top_folder);
  BERTH_TRY(make_folders(top, 0755));
  BERTH_TRY(hand_over(plan.root()));
  Strings options;
  const Strings names = BERTH_TRY(list_folder(plan.root()));
  for (const std::string& name : names) {
    const std::string path = clean_path(resolve_in_root(root.get(), name).value_or(""));
    struct stat status {};
    if (::fstatat(root.get(), path.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) continue;  // A link to nothing.
    if (S_ISREG(status.st_mode) && ::linkat(root.get(), path.c_str(), AT_FDCWD, cat(top, '/', name).c_str(), 0) != 0)
      return cannot("share ", quote(name));
    if (!S_ISDIR(status.st_mode)) continue;
    if (contains(path + name, ':')) return invalid("wasmer cannot mount the image's folder ", quote(name));
    options.push_back(cat("--volume=/image/", path, ":/", name));
  }
  BERTH_TRY(mount_bind(plan.root(), "image", for_data));
  BERTH_TRY(mount_bind(top, cat("package/", top_folder), for_data));
  BERTH_TRY(mount_bind(cat(plan.root(), '/', plan.module), cat("package/", module_file), for_data));
  BERTH_TRY(write_file(cat("package/", manifest_file), manifest_for(plan), 0644));
  return options;
}

Result<> share_wasmer(const std::string& path) {
  const std::string program = BERTH_TRY(real_path(path));
  BERTH_TRY(mount_bind(program, "runtime/wasmer", for_programs));
  const StringMap libraries{{"runtime/lib", parent_of(parent_of(program)) + "/lib"},
                            {"lib", "/lib"},
                            {"lib64", "/lib64"},
                            {"usr/lib", "/usr/lib"},
                            {"usr/lib64", "/usr/lib64"}};
  for (const auto& [target, source] : libraries) {
    if (exists(source)) BERTH_TRY(mount_bind(source, target, for_programs));
  }
  for (const char* device : {"dev/null", "dev/urandom"}) BERTH_TRY(mount_bind(cat('/', device), device, MS_RDONLY));
  return make_folders("tmp", 01777);
}

Result<Launch> prepare() {
  const Plan plan = BERTH_TRY(parse_as<Plan>(BERTH_TRY(read_all(Fd(first_passed_fd).get(), max_message_bytes))));
  ::umask(0);
  const std::string jail = plan.folder + "/jail";
  BERTH_TRY(make_folders(jail));
  if (::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      ::mount("tmpfs", jail.c_str(), "tmpfs", MS_NOSUID | for_data, "mode=755") != 0 || ::chdir(jail.c_str()) != 0) {
    return cannot("make a root for wasmer");
  }
  BERTH_TRY(share_wasmer(plan.wasmer));
  const Strings volumes = BERTH_TRY(share_image(plan));
  ::umask(022);
  if (::chroot(".") != 0 || ::setgroups(0, nullptr) != 0 || ::setgid(nobody) != 0 || ::setuid(nobody) != 0 ||
      ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) {
    return cannot("confine wasmer");
  }
  // A change of user clears what the keeper set.
  if (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0) return cannot("arrange to die with the keeper");

  // A cache of compiled code that instances shared would let one choose what another runs.
  Strings argv{"/runtime/wasmer", "run", "--quiet", "--no-tty", "--disable-cache"};
  argv.insert(argv.end(), volumes.begin(), volumes.end());
  argv.insert(argv.end(), {"/package", "--"});
  argv.insert(argv.end(), plan.argv.begin() + 1, plan.argv.end());
  return Launch{.argv = argv, .env = {"HOME=/tmp", "LD_LIBRARY_PATH=/runtime/lib"}, .private_init = true};
}

}  // namespace
}  // namespace berth::wasm

int main() {
  using namespace berth;
  const Result<Launch> launch = wasm::prepare();
  if (!launch) fail_launch(exit_launch_failed, launch.error().message);
  run_as_init(*launch);
}
