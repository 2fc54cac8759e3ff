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

Result<Strings> Content::set_aside_all_but(const std::vector<const Image*>& images) const {
  std::set<std::string> needed;
  for (const Image* image : images) {
    needed.insert({blob_path(image->manifest.digest), blob_path(image->config_blob.digest)});
    for (const Layer& layer : image->layers) needed.insert({blob_path(layer.digest), layer_path(layer)});
  }
  Strings set_aside;
  for (const std::string_view part : {"/blobs/", "/layers/"}) {
    const Strings names = BERTH_TRY(list_folder(cat(folder_, part)));
    for (const std::string& name : names) {
      const std::string path = cat(folder_, part, name);
      if (needed.contains(path)) continue;
      const auto moved = rename_file(path, set_aside.emplace_back(cat(scratch(), '/', new_id())));
      // On a full disk even that may need room. A blob goes in one step, and makes some.
      BERTH_TRY(moved || part != "/blobs/" ? moved : remove_tree(path));
    }
  }
  // A power cut must not bring back the name of a layer that is half deleted.
  if (!set_aside.empty()) BERTH_TRY(sync_names());
  return set_aside;
}

Result<> Content::sync_names() const {
  BERTH_TRY(sync_folder(folder_ + "/layers"));
  return sync_folder(folder_ + "/blobs");
}

}  // namespace berth
