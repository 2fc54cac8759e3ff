#include "core/images/content.hpp"

#include "core/model/identity.hpp"
#include "core/model/image_name.hpp"
#include "core/trust/digest.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {

Result<Content> Content::open(const std::string& folder, Keep keep, int64_t max_layer_bytes) {
  Content content(folder, keep);
  content.max_layer_bytes_ = max_layer_bytes;
  BERTH_TRY(make_folders(folder));
  for (const char* part : {"/blobs", "/layers", "/scratch"}) BERTH_TRY(make_folders(folder + part));
  // The folder itself stays, since a full disk would not give it back.
  const Strings drafts = BERTH_TRY(list_folder(content.scratch()));
  for (const std::string& draft : drafts) BERTH_TRY(remove_tree(cat(content.scratch(), '/', draft)));
  return content;
}

std::string Content::blob_path(const std::string& digest) const { return cat(folder_, "/blobs/", digest.substr(7)); }

std::string Content::layer_path(const Layer& layer) const { return cat(folder_, "/layers/", layer.chain_id.substr(7)); }

Result<Image> Content::load(const std::string& manifest_digest) const {
  if (!is_digest(manifest_digest) || !exists(blob_path(manifest_digest))) {
    return fail(Status::not_found, "there is no image ", printable(manifest_digest), " here");
  }
  const auto read = [this](const std::string& digest) -> Result<std::string> {
    std::string text = BERTH_TRY(read_file(blob_path(digest), max_document_bytes));
    BERTH_TRY(expect_digest(digest_of(text), digest).within(blob_path(digest)));
    return text;
  };
  const std::string manifest = BERTH_TRY(read(manifest_digest));
  return parse_image(manifest, BERTH_TRY(read(BERTH_TRY(config_of(manifest)).digest)));
}

Result<Content::Garbage> Content::discard_all_but(const std::vector<const Image*>& images) const {
  std::set<std::string> needed;
  for (const Image* image : images) {
    needed.insert({blob_path(image->manifest.digest), blob_path(image->config_blob.digest)});
    for (const Layer& layer : image->layers) needed.insert({blob_path(layer.digest), layer_path(layer)});
  }
  const auto unneeded = [&](const char* part) -> Result<Strings> {
    Strings paths = BERTH_TRY(list_folder(folder_ + part));
    for (std::string& path : paths) path = cat(folder_, part, path);
    std::erase_if(paths, [&needed](const std::string& path) { return needed.contains(path); });
    return paths;
  };
  // Blobs go first, since on a full disk even renaming may need their room.
  const Strings blobs = BERTH_TRY(unneeded("/blobs/"));
  for (const std::string& path : blobs) BERTH_TRY(remove_tree(path));
  Garbage garbage{blobs.size()};
  const Strings layers = BERTH_TRY(unneeded("/layers/"));
  for (const std::string& path : layers)
    BERTH_TRY(rename_file(path, garbage.layers.emplace_back(cat(scratch(), '/', new_id()))));
  // A power cut must not bring back the name of a layer that is half deleted.
  if (!layers.empty()) BERTH_TRY(sync_folder(folder_ + "/layers"));
  return garbage;
}

}  // namespace berth
