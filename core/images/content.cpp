#include "core/images/content.hpp"

#include "core/model/identity.hpp"
#include "core/model/image_name.hpp"
#include "core/trust/digest.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {

Result<Content> Content::open(const std::string& folder, Keep keep) {
  Content content(folder, keep);
  BERTH_TRY(remove_tree(content.scratch()));
  BERTH_TRY(make_folders(folder));
  for (const char* part : {"/blobs", "/layers", "/scratch"}) BERTH_TRY(make_folders(folder + part));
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
  for (const char* part : {"/blobs/", "/layers/"}) {
    const Strings names = BERTH_TRY(list_folder(folder_ + part));
    for (const std::string& name : names) {
      if (needed.contains(cat(folder_, part, name))) continue;
      BERTH_TRY(rename_file(cat(folder_, part, name), set_aside.emplace_back(cat(scratch(), '/', new_id()))));
    }
    // A power cut must not bring back the name of a layer that is half deleted.
    if (!set_aside.empty()) BERTH_TRY(sync_folder(folder_ + part));
  }
  return set_aside;
}

}  // namespace berth
