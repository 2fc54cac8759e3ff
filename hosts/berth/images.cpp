// SPDX-License-Identifier: Apache-2.0
#include "core/trust/keys.hpp"
#include "hosts/berth/commands.hpp"
#include "support/files.hpp"
#include "support/tar_writer.hpp"

namespace berth {
namespace {

Exit print_image(const Json& image) { return print(cat(image["name"].string(), ' ', image["digest"].string(), '\n')); }

Exit print_pruned(const Json& pruned) {
  for (const Json& warning : pruned["warnings"]) complain("warning: " + warning.string());
  std::string text;
  for (const Json& name : pruned["names"]) text += cat("removed ", name.string(), '\n');
  return print(text);
}

Result<Strings> files_of_image(const std::string& folder) {
  if (exists(folder + "/index.json")) {
    Strings names = BERTH_TRY(list_folder(folder + "/blobs/sha256"));
    for (std::string& name : names) name.insert(0, "blobs/sha256/");
    names.emplace_back("index.json");
    return names;
  }
  if (read_file(folder + "/version").value_or("").starts_with("Directory Transport Version:"))
    return list_folder(folder);
  return invalid(
      "the folder has no index.json, so it is not an OCI folder; "
      "for a root folder, pipe in `tar -C FOLDER -c .` as -");
}

/// Writes an OCI layout, or a folder of skopeo's `dir:`, as a tar, piece by piece.
Result<> tar_image_folder(const std::string& folder, const PieceSink& send) {
  const Strings names = BERTH_TRY(files_of_image(folder));
  TarWriter tar(send);
  for (const std::string& name : names) {
    const Fd file = BERTH_TRY(open_file(cat(folder, '/', name), O_RDONLY));
    BERTH_TRY(tar.add(name, {.mode = S_IFREG | 0644}, file.get()));
  }
  return tar.finish();
}

}  // namespace

Exit import_image(const Client& client, const std::string& path, const std::string& name, const std::string& platform) {
  BERTH_TRY(ImageName::parse(name));
  const Fd file = BERTH_TRY(path == "-" ? Fd::duplicate(STDIN_FILENO) : open_file(path, O_RDONLY));
  struct stat status {};
  ::fstat(file.get(), &status);
  const Upload upload = [&](const auto& send) {
    return S_ISDIR(status.st_mode) ? tar_image_folder(path, send) : FileReader(file.get()).drain(send);
  };
  Query query{{"name", name}};
  if (!platform.empty()) query.emplace_back("platform", platform);
  return print_image(
      BERTH_TRY(client.upload("POST", "/api/images/import", query, upload).within("cannot import ", path)));
}

Exit pull_image(const Client& client, const std::string& name, const std::string& platform, bool quiet) {
  return print_image(BERTH_TRY(pull(client, name, platform, quiet)));
}

Exit remove_images(const Client& client, const Strings& names) {
  return for_each(names, [&client](const std::string& name) {
    const auto removed = client.call("DELETE", "/api/images/" + percent_encode(name));
    return removed ? print_pruned(*removed) : removed.error();
  });
}

Exit sign_image(const Client& client, const std::string& name, const std::string& key_file) {
  SignRequest request{name};
  if (!key_file.empty()) {
    const trust::Identity signer = BERTH_TRY(trust::Identity::parse(BERTH_TRY(read_file(key_file))).within(key_file));
    const Json image = BERTH_TRY(client.call("GET", "/api/images/" + percent_encode(name)));
    request.signature = {signer.key(), signer.sign(trust::Purpose::image, image["digest"].string())};
  }
  const Json signed_image = BERTH_TRY(client.call("POST", "/api/images/sign", {}, to_json(request)));
  return print(cat(signed_image["digest"].string(), " is signed by ", signed_image["signer"].string(), '\n'));
}

Exit revoke(const Client& client, const Strings& subjects) {
  if (subjects.empty())
    return show_rows(BERTH_TRY(client.call("GET", "/api/revocations")), false, {column("REVOKED", "subject")});
  return for_each(subjects, [&client](const std::string& subject) -> Exit {
    const Json revoked = BERTH_TRY(client.call("POST", "/api/revocations", {}, to_json(RevocationRequest{subject})));
    if (!revoked["known"].boolean())
      complain("warning: no image here has that digest; what runs is known by the one in `berth image ls`");
    return print(cat("revoked ", revoked["subject"].string(), '\n'));
  });
}

Exit prune_images(const Client& client, bool all) {
  const Json pruned = BERTH_TRY(client.call("POST", "/api/images/prune", {{"all", all ? "true" : "false"}}));
  BERTH_TRY(print_pruned(pruned));
  return print(cat("deleted ", pruned["entries"].integer(), " blobs and layers\n"));
}

}  // namespace berth
