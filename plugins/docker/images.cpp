// SPDX-License-Identifier: Apache-2.0
#include "plugins/docker/images.hpp"

#include "internal/base64.hpp"
#include "internal/image_config.hpp"
#include "support/files.hpp"
#include "support/tar_writer.hpp"
#include "support/text.hpp"

namespace berth::docker {
namespace {

constexpr std::string_view empty_tag = "empty";
constexpr std::string_view zstd_magic = "\x28\xB5\x2F\xFD";

std::string digits_of(std::string_view digest) { return std::string(cut(digest, ':').second.value_or(digest)); }

std::string auth_header(const Credentials& credentials, std::string_view registry) {
  std::string text = base64_encode(Json::object({{"username", credentials.username},
                                                 {"password", credentials.password},
                                                 {"identitytoken", credentials.identity_token},
                                                 {"serveraddress", registry}})
                                       .text());
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return text;
}

}  // namespace

Result<Json> Images::inspect(const std::string& name, const Deadline& deadline) {
  return engine_.call({"GET", cat("/images/", name, "/json")}, deadline);
}

Result<> Images::pull(const PrepareRequest& request, const Deadline& deadline) {
  const std::string& name = request.name;
  const size_t end = contains(name, '@') ? name.find('@') : name.find(':', name.rfind('/') + 1);
  // With no tag, the engine would pull every one.
  const std::string tag = end != std::string::npos && end + 1 < name.size() ? name.substr(end + 1) : "latest";
  Ask ask{"POST", "/images/create", {{"fromImage", name.substr(0, end)}, {"tag", tag}}};
  if (request.credentials) ask.headers["X-Registry-Auth"] = auth_header(*request.credentials, cut(name, '/').first);
  BERTH_TRY(engine_.call_with_progress(ask, deadline));
  return engine_.flush(".", deadline);
}

Result<PrepareReply> Images::prepare(const Call& call, const PrepareRequest& request) {
  if (!request.digest.empty()) {
    const auto blobs = host_.call(services::image_blobs, {request.digest}, call);
    if (blobs) BERTH_TRY(ensure_loaded(call, *blobs));
    if (blobs) return PrepareReply{request.digest};
  }
  if (request.pull) BERTH_TRY(pull(request, call.deadline()));
  const auto image = inspect(request.digest.empty() ? request.name : request.digest, call.deadline());
  if (!image && image.error().status == Status::not_found) {
    return fail(Status::not_found, "neither this node nor its engine has the image ", request.name,
                request.digest.empty() ? "" : " as it was when it was applied");
  }
  if (!image) return image.error();
  return PrepareReply{(*image)["Id"].string(), read_image_config((*image)["Config"])};
}

Result<EngineImage> Images::find(const Call& call, const std::string& digest) {
  const auto blobs = host_.call(services::image_blobs, {digest}, call);
  const Json image = BERTH_TRY(blobs ? ensure_loaded(call, *blobs) : inspect(digest, call.deadline()));
  return EngineImage{image["Id"].string(), strings_of(image["Config"]["Env"])};
}

Result<Json> Images::ensure_loaded(const Call& call, const BlobsReply& blobs) {
  const std::string tag = cat(repository(), ':', digits_of(blobs.manifest.digest));
  const auto look = [&] {
    auto image = inspect(blobs.config.digest, call.deadline());
    // With containerd's store, an image's id is the digest of a manifest that the engine makes up.
    if (!image && image.error().status == Status::not_found) image = inspect(tag, call.deadline());
    return image;
  };
  if (auto image = look(); image || image.error().status != Status::not_found) return image;
  const auto lock = BERTH_TRY(lock_within(loading_, call.deadline()));
  if (auto image = look()) return image;
  Ask load{"POST", "/images/load", {{"quiet", "1"}}};
  load.upload = [&](const PieceSink& send) { return write_archive(call, blobs, tag, send); };
  BERTH_TRY(engine_.call_with_progress(load, call.deadline()).within("cannot load the image into the engine"));
  BERTH_TRY(engine_.flush(".", call.deadline()));
  return look();
}

// Engines before 23.0 cannot read zstd, and media types are often wrong about it.
Result<SharedFd> Images::readable_layer(const Call& call, const BlobsReply& blobs, const Blob& layer) {
  if (!exists(layer.path))
    return fail(Status::failed, "the layer ", layer.path, " is missing; pull or import the image again on this node");
  Fd blob = BERTH_TRY(open_file(layer.path, O_RDONLY));
  if (BERTH_TRY(FileReader(blob.get(), 0, zstd_magic.size()).rest(zstd_magic.size())) != zstd_magic) return blob;
  const SharedFd plain = BERTH_TRY(open_file(scratch_, O_TMPFILE | O_RDWR));
  BERTH_TRY(host_.call(services::image_tar, {blobs.manifest.digest, layer.digest, plain}, call));
  return plain;
}

// In the format of `docker save`.
Result<> Images::write_archive(const Call& call, const BlobsReply& blobs, const std::string& tag,
                               const PieceSink& send) {
  const Attributes plain{S_IFREG | 0644};
  TarWriter tar(send);
  Strings layers;
  for (const Blob& layer : blobs.layers) {
    const std::string name = digits_of(layer.digest) + ".tar";
    if (!contains(layers, name)) BERTH_TRY(tar.add(name, plain, BERTH_TRY(readable_layer(call, blobs, layer)).get()));
    layers.push_back(name);
  }
  BERTH_TRY(tar.add("config.json", plain, BERTH_TRY(open_file(blobs.config.path, O_RDONLY)).get()));
  const Json image =
      Json::object({{"Config", "config.json"}, {"RepoTags", to_json(Strings{tag})}, {"Layers", to_json(layers)}});
  const Fd manifest = BERTH_TRY(memory_file(cat('[', image.text(), ']')));
  BERTH_TRY(tar.add("manifest.json", plain, manifest.get()));
  return tar.finish();
}

Result<std::string> Images::empty(const Deadline& deadline) {
  std::string name = cat(repository(), ':', empty_tag);
  const auto lock = BERTH_TRY(lock_within(loading_, deadline));
  if (inspect(name, deadline)) return name;
  Ask create{"POST", "/images/create", {{"fromSrc", "-"}, {"repo", repository()}, {"tag", std::string(empty_tag)}}};
  create.upload = [](const PieceSink& send) { return TarWriter(send).finish(); };
  BERTH_TRY(engine_.call_with_progress(create, deadline));
  return name;
}

Result<> Images::tidy(const Deadline& deadline) {
  const Json images = BERTH_TRY(
      engine_.call({"GET", "/images/json", {{"filters", filters({{"reference", {repository()}}})}}}, deadline));
  for (const Json& image : images) {
    for (const std::string& name : strings_of(image["RepoTags"])) {
      const auto [where, tag] = cut(name, ':');
      if (where != repository() || !tag || tag == empty_tag) continue;
      const auto kept = host_.call(services::image_blobs, {cat("sha256:", *tag)});
      if (kept || kept.error().status != Status::not_found) continue;
      // The engine keeps one that a container uses, or that has another name.
      BERTH_TRY(forgiving(Status::conflict, engine_.call({"DELETE", "/images/" + name}, deadline)));
    }
  }
  return {};
}

}  // namespace berth::docker
