// SPDX-License-Identifier: Apache-2.0
#include "core/base/output_file.hpp"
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

Exit save_images(const Client& client, const Strings& names, const std::string& path) {
  if (path == "-" && ::isatty(STDOUT_FILENO) == 1) return invalid("name a file for the tar with -o, or redirect it");
  Query query;
  for (const std::string& name : names) query.emplace_back("name", name);
  const auto file = BERTH_TRY(OutputFile::open(path));
  const Response response = BERTH_TRY(client.request("POST", "/api/images/save", query));
  auto saved = response.message->drain([&file](std::string_view piece) { return write_all(file->fd(), piece); });
  if (saved) saved = file->finish();
  return saved ? Exit(0) : saved.error().within("the archive is incomplete");
}

struct ImageFlags {
  std::string name, other, platform, key, output = "-";
  Strings names;
  bool quiet = false;
  bool all = false;
  bool json = false;
};

/// These are commands of `berth` too. `path` leads to them.
void add_transfer_commands(const Command& parent, const std::string& path, ImageFlags& flags) {
  const Command pull_one =
      parent.add("pull", "Fetch an image from its registry, signed in as `berth login` left you",
                 {path + "pull redis:7", path + "pull registry.example:5000/team/app@sha256:DIGEST"},
                 [&flags](const Client& client) -> Exit {
                   return print_image(BERTH_TRY(pull(client, flags.name, flags.platform, flags.quiet)));
                 });
  pull_one.option("--platform", flags.platform, "PLATFORM", "Fetch it for this platform, such as wasip1/wasm");
  const Command push_one = parent.add(
      "push", "Send an image to the registry in its name", {path + "push registry.example:5000/team/app:1"},
      [&flags](const Client& client) -> Exit { return print_image(BERTH_TRY(push(client, flags.name, flags.quiet))); });
  for (const Command& command : {pull_one, push_one}) {
    command.argument("NAME", flags.name, "The image").required();
    command.flag("-q,--quiet", flags.quiet, "Show no progress");
  }
}

void add_archive_commands(const Command& image, ImageFlags& flags) {
  const Command import = image.add(
      "import", "Add an OCI archive or folder, a `docker save` file, or a root tar",
      {"image import app.tar app:1", "image import - base < root.tar.gz"},
      [&flags](const Client& client) { return import_image(client, flags.other, flags.name, flags.platform); });
  import.argument("FILE", flags.other, "The file or folder, or - for standard input").required();
  import.argument("NAME", flags.name, "What to call it").required();
  import.option("--platform", flags.platform, "PLATFORM",
                "Take only this platform; for a root tar, say that it is for this one");
  const Command save = image.add(
      "save", "Write images as a tar that `docker load` and `berth image import` read", {"image save app:1 -o app.tar"},
      [&flags](const Client& client) { return save_images(client, flags.names, flags.output); });
  save.argument("NAME", flags.names, "The images").required();
  save.option("-o,--output", flags.output, "FILE", "Where to write it (default: standard output)");
}

}  // namespace

void add_image_commands(const Command& berth) {
  auto& flags = berth.keep<ImageFlags>();
  const Command image = berth.add_group("image", "Import, pull, push, list and remove images",
                                        {"image pull redis:7", "image import app.tar app:1", "image ls"});
  add_archive_commands(image, flags);
  add_transfer_commands(image, "image ", flags);
  add_transfer_commands(berth, "", flags);

  const Command tag =
      image.add("tag", "Give an image another name", {"image tag app:1 registry.example:5000/team/app:1"},
                [&flags](const Client& client) -> Exit {
                  BERTH_TRY(client.call("POST", "/api/images/tag", {}, to_json(TagRequest{flags.other, flags.name})));
                  return 0;
                });
  tag.argument("IMAGE", flags.other, "Its name or digest").required();
  tag.argument("NAME", flags.name, "The further name").required();

  const Command list = image.add("ls", "List images", {"image ls", "image ls --json"},
                                 [&flags](const Client& client) { return list_images(client, flags.json); });
  list.flag("--json", flags.json, "Print an array of objects");
  list.alias("list");
  image
      .add("rm", "Remove names, and the content that no other needs", {"image rm app:1"},
           [&flags](const Client& client) { return remove_images(client, flags.names); })
      .argument("NAME", flags.names, "Their names or digests")
      .required();
  image
      .add("prune", "Delete content that has no name and is not in use", {"image prune", "image prune --all"},
           [&flags](const Client& client) { return prune_images(client, flags.all); })
      .flag("-a,--all", flags.all, "Also remove every image that is not in use");

  const Command sign = image.add("sign", "Sign an image, for nodes that list the signer under trust.signers",
                                 {"image sign app:1", "image sign --key release.pem app:1"},
                                 [&flags](const Client& client) { return sign_image(client, flags.name, flags.key); });
  sign.argument("NAME", flags.name, "The image").required();
  sign.option("--key", flags.key, "FILE", "An Ed25519 private key in PEM (default: the daemon's own)");
  berth
      .add("revoke", "Stop all that runs from an image or a signer's images, for good",
           {"revoke sha256:DIGEST", "revoke KEY", "revoke"},
           [&flags](const Client& client) { return revoke(client, flags.names); })
      .argument("SUBJECT", flags.names, "Digests, images, or signers' keys; with none, list those that are revoked");
}

}  // namespace berth
