#include "hosts/checker/premises.hpp"

#include "core/images/archive_source.hpp"
#include "core/store/sqlite_store.hpp"
#include "support/files.hpp"
#include "support/tar_writer.hpp"
#include "support/text.hpp"

namespace berth::checker {
namespace {

/// A root tar. The cases rely on its users and on /seeded, and so does the manual's list of steps.
Result<std::string> built_in_image(const Subject& subject) {
  const std::string root = subject.folder + "/workload";
  for (const char* folder : {"/etc", "/seeded", "/tmp"}) BERTH_TRY(make_folders(root + folder, 0755));
  const std::string program = BERTH_TRY(read_file(subject.helper_dir + "/berth-check-workload"));
  BERTH_TRY(write_file(root + "/workload", program, 0755));
  BERTH_TRY(write_file(root + "/etc/passwd", "root:x:0:0::/root:/\ntester:x:1234:4321::/home/tester:/\n", 0644));
  BERTH_TRY(write_file(root + "/etc/group", "root:x:0:\ntester:x:4321:\n", 0644));
  BERTH_TRY(write_file(root + "/seeded/file", "from the image", 0644));
  const StringMap links{
      {"/linked", "/seeded"}, {"/escape", subject.outside()}, {"/etc/hosts", subject.outside() + "/hosts"}};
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

Result<std::unique_ptr<Premises>> Premises::open(const Subject& subject) {
  auto premises = std::make_unique<Premises>();
  premises->store_ = BERTH_TRY(open_sqlite_store(subject.folder + "/state.db"));
  premises->images_ = BERTH_TRY(Images::open(subject.folder + "/images", *premises->store_));
  if (contains(subject.description.manifest.services, "network")) premises->namespace_ = premises->make_network();
  return premises;
}

Result<Fd> Premises::make_network() {
  Fd made = BERTH_TRY(make_network_namespace());
  const NetworkVisit visit = BERTH_TRY(NetworkVisit::enter(made.get()));
  BERTH_TRY(network_.set_up());
  return made;
}

Result<NetworkVisit> Premises::visit_network() {
  return namespace_ ? NetworkVisit::enter(namespace_->get()) : namespace_.error();
}

Result<> Premises::add_workload(const Subject& subject, const std::string& file) {
  const ImageName name = BERTH_TRY(ImageName::parse(workload_name));
  const Fd given = file.empty() ? Fd() : BERTH_TRY(open_file(file, O_RDONLY));
  FileReader from_file(given.get());
  StringReader built_in(given ? "" : BERTH_TRY(built_in_image(subject)));
  const auto source =
      BERTH_TRY(open_archive(given ? static_cast<Reader&>(from_file) : built_in, images_->scratch(), name));
  BERTH_TRY(images_->add(name, *source));
  return {};
}

}  // namespace berth::checker
