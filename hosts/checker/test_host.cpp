// SPDX-License-Identifier: Apache-2.0
#include "hosts/checker/test_host.hpp"

#include "core/images/archive_source.hpp"
#include "core/store/sqlite/sqlite_store.hpp"
#include "support/files.hpp"
#include "support/tar_writer.hpp"
#include "support/text.hpp"

namespace berth::checker {
namespace {

/// A root tar. The cases rely on its users and on /seeded, and so does the manual's list of steps.
Result<std::string> built_in_image(const BackendUnderTest& backend) {
  const std::string root = backend.folder + "/workload";
  for (const char* folder : {"/etc", "/seeded", "/tmp"}) BERTH_TRY(make_folders(root + folder, 0755));
  const std::string program = BERTH_TRY(read_file(backend.helper_dir + "/berth-check-workload"));
  BERTH_TRY(write_file(root + "/workload", program, 0755));
  BERTH_TRY(write_file(root + "/etc/passwd", "root:x:0:0::/root:/\ntester:x:1234:4321::/home/tester:/\n", 0644));
  BERTH_TRY(write_file(root + "/etc/group", "root:x:0:\ntester:x:4321:\n", 0644));
  BERTH_TRY(write_file(root + "/seeded/file", "from the image", 0644));
  const StringMap links{
      {"/linked", "/seeded"}, {"/escape", backend.outside()}, {"/etc/hosts", backend.outside() + "/hosts"}};
  for (const auto& [path, target] : links) {
    if (::symlink(target.c_str(), (root + path).c_str()) != 0) return cannot("make the link ", root, path);
  }
  std::string tar;
  BERTH_TRY(write_folder_tar(root, [&tar](std::string_view piece) {
    tar += piece;
    return Result<>();
  }));
  return tar;
}

}  // namespace

Result<std::unique_ptr<TestHost>> TestHost::open(const BackendUnderTest& backend) {
  auto test_host = std::make_unique<TestHost>();
  test_host->store_ = BERTH_TRY(store::open_sqlite_store(backend.folder + "/state.db"));
  test_host->images_ = BERTH_TRY(images::Images::open(backend.folder + "/images", *test_host->store_));
  if (contains(backend.description.manifest.services, "network")) test_host->namespace_ = test_host->make_network();
  return test_host;
}

Result<Fd> TestHost::make_network() {
  Fd made = BERTH_TRY(make_network_namespace());
  const NetworkVisit entered = BERTH_TRY(NetworkVisit::enter(made.get()));
  BERTH_TRY(network_.set_up());
  return made;
}

Result<NetworkVisit> TestHost::enter_network() {
  return namespace_ ? NetworkVisit::enter(namespace_->get()) : namespace_.error();
}

void TestHost::note_slip(const std::string& slip) {
  const std::lock_guard lock(slips_mutex_);
  if (!contains(slips_, slip)) slips_.push_back(slip);
}

Result<Json> TestHost::with_slips(Result<Json> outcome) {
  const std::lock_guard lock(slips_mutex_);
  const std::string failure = !outcome && outcome.error().system_code >= 0 ? outcome.error().message : "";
  Strings faults = slips_;
  std::erase_if(faults, [&failure](const std::string& slip) { return failure.find(slip) != std::string::npos; });
  if (faults.empty()) return outcome;
  if (!failure.empty()) faults.push_back(failure);
  return broken(join(faults, "; "));
}

Result<> TestHost::add_workload(const BackendUnderTest& backend, const std::string& file) {
  const ImageName name = BERTH_TRY(ImageName::parse(workload_name));
  const Fd given = file.empty() ? Fd() : BERTH_TRY(open_file(file, O_RDONLY));
  FileReader from_file(given.get());
  StringReader built_in(given ? "" : BERTH_TRY(built_in_image(backend)));
  const auto source =
      BERTH_TRY(images::open_archive(given ? static_cast<Reader&>(from_file) : built_in, images_->scratch(), name));
  BERTH_TRY(images_->add(name, *source));
  return {};
}

}  // namespace berth::checker
