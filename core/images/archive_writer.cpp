// SPDX-License-Identifier: Apache-2.0
#include "core/images/archive_writer.hpp"

#include "core/base/digest.hpp"
#include "support/files.hpp"
#include "support/tar_writer.hpp"
#include "support/text.hpp"

namespace berth::images {
namespace {

std::string path_in_archive(const std::string& digest) { return "blobs/sha256/" + hex_of(digest); }

Json named_entry(const Image& image, const std::optional<ImageName>& name) {
  Json entry = index_entry(image);
  if (!name || name->tag.empty()) return entry;
  entry.put("annotations", Json::object({{annotation::full_name, name->full()}, {annotation::reference, name->tag}}));
  return entry;
}

Json saved_entry(const Image& image, const std::vector<ImageRecord>& records) {
  Strings tags;
  for (const ImageRecord& record : records) {
    const auto name = record.digest == image.manifest.digest ? record.parsed_name() : std::nullopt;
    // This format gives a name one platform.
    if (name && !name->tag.empty() && !record.extra) tags.push_back(name->familiar());
  }
  Strings layers;
  for (const Layer& layer : image.layers) layers.push_back(path_in_archive(layer.digest));
  return Json::object({{"Config", path_in_archive(image.config_blob.digest)},
                       {"RepoTags", tags.empty() ? Json() : to_json(tags)},
                       {"Layers", to_json(layers)}});
}

}  // namespace

Result<> write_archive(Images& images, const std::vector<ImageRecord>& records, const PieceSink& send) {
  std::map<std::string, ImageHandle> held;
  std::set<std::string> blobs;
  Json index = Json::array();
  Json saved = Json::array();
  for (const ImageRecord& record : records) {
    const auto [place, is_new] = held.emplace(record.digest, BERTH_TRY(images.hold(record.digest)));
    const Image& image = *place->second;
    index.append(named_entry(image, record.parsed_name()));
    if (is_new) saved.append(saved_entry(image, records));
    for (const std::string& digest : image.blob_digests()) {
      if (blobs.insert(digest).second && !exists(images.content().blob_path(digest)))
        return fail(Status::failed, "image ", record.label(), " lacks the blob ", digest, "; pull or import it again");
    }
  }

  TarWriter tar(send);
  const auto add_file = [&tar](const std::string& path, Result<Fd> opened) -> Result<> {
    const Fd file = BERTH_TRY(std::move(opened));
    return tar.add(path, {.mode = S_IFREG | 0644}, file.get());
  };
  for (const char* folder : {"blobs/", "blobs/sha256/"}) BERTH_TRY(tar.add(folder, {.mode = S_IFDIR | 0755}));
  for (const std::string& digest : blobs)
    BERTH_TRY(add_file(path_in_archive(digest), open_file(images.content().blob_path(digest), O_RDONLY)));
  BERTH_TRY(add_file("index.json", memory_file(write_index(index))));
  BERTH_TRY(add_file("manifest.json", memory_file(saved.text())));
  BERTH_TRY(add_file("oci-layout", memory_file(R"({"imageLayoutVersion":"1.0.0"})")));
  return tar.finish();
}

}  // namespace berth::images
