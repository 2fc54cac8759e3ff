// SPDX-License-Identifier: Apache-2.0
#include "core/images/content.hpp"

#include <mutex>

#include "core/base/digest.hpp"
#include "core/images/decompress.hpp"
#include "core/images/layer.hpp"
#include "core/images/layer_repair.hpp"
#include "core/model/syntax/image_name.hpp"
#include "core/model/syntax/names.hpp"
#include "core/store/disk.hpp"
#include "internal/failpoint.hpp"
#include "internal/worker_pool.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::images {
namespace {

constexpr size_t parallel_layers = 4;
constexpr std::chrono::milliseconds progress_interval{100};

Result<> discard(std::string_view /*piece*/) { return {}; }

Result<std::string> digest_of_file(const std::string& path) {
  const Fd file = BERTH_TRY(open_file(path, O_RDONLY));
  Digester digester;
  BERTH_TRY(FileReader(file.get()).drain([&digester](std::string_view piece) {
    digester.add(piece);
    return Result<>();
  }));
  return digester.finish();
}

/// One pass over each layer verifies, stores and unpacks it.
class Addition {
 public:
  Addition(const Content& content, const Image& image, ImageSource& source, const Progress& progress, Scrutiny scrutiny)
      : content_(content),
        image_(image),
        source_(source),
        progress_(progress),
        scrutiny_(scrutiny),
        staged_(image.layers.size()) {}
  Addition(const Addition&) = delete;
  Addition& operator=(const Addition&) = delete;
  ~Addition() { (void)remove_tree(folder_); }

  Result<> run(const ResolvedImage& resolved) {
    BERTH_TRY(store::check_disk(content_.scratch()));
    for (const Layer& layer : image_.layers) BERTH_TRY(check_layer_size(layer.size, content_.max_layer_bytes()));
    BERTH_TRY(make_folders(folder_));
    take_layers();
    BERTH_TRY(outcome_);
    Strings lowers;
    for (size_t index = 0; index < staged_.size(); ++index) {
      const std::string path = content_.layer_path(image_.layers[index]);
      if (const auto& notes = staged_[index].notes) {
        const Fd root = BERTH_TRY(open_file(temporary_path("layer", index), O_PATH | O_DIRECTORY));
        BERTH_TRY(finish_layer(root.get(), *notes, lowers).within("layer ", index + 1));
        BERTH_TRY(write_file(temporary_path("stamp", index), BERTH_TRY(stamp_of(temporary_path("layer", index)))));
        BERTH_TRY(make_folders(parent_of(content_.stamp_path(image_.layers[index]))));
        layer_moves_.emplace_back(temporary_path("layer", index), path);
        moves_.emplace_back(temporary_path("stamp", index), content_.stamp_path(image_.layers[index]));
      }
      lowers.push_back(staged_[index].notes ? temporary_path("layer", index) : path);
      if (staged_[index].has_blob)
        moves_.emplace_back(temporary_path("blob", index), content_.blob_path(image_.layers[index].digest));
    }
    BERTH_TRY(stage(image_.config_blob.digest, resolved.config_text));
    BERTH_TRY(stage(image_.manifest.digest, resolved.manifest_text));
    return publish();
  }

 private:
  struct StagedLayer {
    bool has_blob = false;
    std::optional<LayerNotes> notes;
  };

  [[nodiscard]] std::string temporary_path(std::string_view what, size_t index) const {
    return cat(folder_, '/', what, index);
  }

  void take_layers() {
    WorkerPool workers(parallel_layers);
    for (size_t index = 0; index < staged_.size(); ++index) {
      workers.submit([this, index] {
        const auto taken = take_layer(index).within("layer ", index + 1);
        const std::lock_guard lock(mutex_);
        if (!taken && outcome_) outcome_ = taken;
      });
    }
  }

  /// Also how a layer learns that another has failed.
  Result<> report(size_t index, int64_t bytes, bool done) {
    const std::lock_guard lock(mutex_);
    BERTH_TRY(outcome_);
    const Layer& layer = image_.layers[index];
    return progress_ ? progress_({index, layer.digest, bytes, layer.size, done, !staged_[index].has_blob}) : Result<>();
  }

  [[nodiscard]] bool has_sound_layer(const Layer& layer) const {
    if (scrutiny_ == Scrutiny::everything) return false;
    const auto stamp = read_file(content_.stamp_path(layer));
    if (scrutiny_ == Scrutiny::presence) return stamp && exists(content_.layer_path(layer));
    return stamp && *stamp == stamp_of(content_.layer_path(layer)).value_or("none");
  }

  [[nodiscard]] bool has_sound_blob(const Layer& layer, bool to_be_read) const {
    const std::string path = content_.blob_path(layer.digest);
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
    if (status.st_size == layer.size && scrutiny_ <= Scrutiny::stamps && !to_be_read) return true;
    return digest_of_file(path).value_or("") == layer.digest;
  }

  Result<> take_layer(size_t index) {
    const Layer& layer = image_.layers[index];
    StagedLayer& staged = staged_[index];
    const bool unpack = content_.unpacks() && !has_sound_layer(layer);
    staged.has_blob = !has_sound_blob(layer, unpack);
    BERTH_TRY(report(index, 0, false));
    if (staged.has_blob) {
      const auto blob = BERTH_TRY(source_.open_blob(layer));
      const Fd copy = BERTH_TRY(open_file(temporary_path("blob", index), O_WRONLY | O_CREAT | O_EXCL));
      store::DiskWatch disk(folder_);
      WatchedReader copying(*blob, [&](std::string_view piece) -> Result<> {
        BERTH_TRY(disk.before_writing(piece.size()));
        return write_all(copy.get(), piece);
      });
      BERTH_TRY(read_blob(index, copying, unpack));
    } else if (unpack) {
      const Fd file = BERTH_TRY(open_file(content_.blob_path(layer.digest), O_RDONLY));
      FileReader stored(file.get());
      BERTH_TRY(read_blob(index, stored, unpack));
    }
    return report(index, layer.size, true);
  }

  Result<> read_blob(size_t index, Reader& blob, bool unpack) {
    const Layer& layer = image_.layers[index];
    Digester digester;
    int64_t bytes = 0;
    Deadline next_report = Deadline::in(progress_interval);
    WatchedReader checked(blob, [&](std::string_view piece) -> Result<> {
      digester.add(piece);
      bytes += std::ssize(piece);
      if (bytes > layer.size)
        return invalid("the blob is larger than the ", layer.size, " bytes that its manifest gives");
      if (!next_report.passed()) return {};
      next_report = Deadline::in(progress_interval);
      return report(index, bytes, false);
    });
    auto read = layer.file.empty() ? read_tar(index, checked, unpack) : read_lone_file(index, checked, unpack);
    // Damage shows first as bad gzip or tar, but the digest is the better explanation.
    if (!read && (read.error().status != Status::invalid || !checked.drain(discard))) return read;
    BERTH_TRY(expect_digest(digester.finish(), layer.digest));
    return read;
  }

  Result<> read_tar(size_t index, Reader& blob, bool unpack) {
    const auto decoded = BERTH_TRY(decompress(blob));
    Digester digester;
    store::DiskWatch disk(folder_);
    int64_t bytes = 0;
    WatchedReader tar(*decoded, [&](std::string_view piece) -> Result<> {
      digester.add(piece);
      BERTH_TRY(check_layer_size(bytes += std::ssize(piece), content_.max_layer_bytes()));
      return disk.before_writing(piece.size());
    });
    if (unpack) {
      BERTH_TRY(make_folders(temporary_path("layer", index)));
      const Fd root = BERTH_TRY(open_file(temporary_path("layer", index), O_PATH | O_DIRECTORY));
      staged_[index].notes = BERTH_TRY(unpack_layer(tar, root.get(), content_.max_layer_bytes()));
    }
    BERTH_TRY(tar.drain(discard));
    return expect_digest(digester.finish(), image_.layers[index].diff_id).within("once decompressed");
  }

  Result<> read_lone_file(size_t index, Reader& blob, bool unpack) {
    if (!unpack) return blob.drain(discard);
    BERTH_TRY(make_folders(temporary_path("layer", index)));
    const std::string path = cat(temporary_path("layer", index), '/', image_.layers[index].file);
    const Fd file = BERTH_TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL));
    store::DiskWatch disk(folder_);
    BERTH_TRY(blob.drain([&](std::string_view piece) -> Result<> {
      BERTH_TRY(disk.before_writing(piece.size()));
      return write_all(file.get(), piece);
    }));
    if (::fchmod(file.get(), lone_file_mode) != 0) return cannot("set the mode of ", path);
    staged_[index].notes = LayerNotes{.unlisted_folders = {""}};
    return {};
  }

  Result<> stage(const std::string& digest, const std::string& text) {
    if (const auto stored = read_file(content_.blob_path(digest)); stored && *stored == text) return {};
    moves_.emplace_back(temporary_path("document", moves_.size()), content_.blob_path(digest));
    return write_file(moves_.back().first, text);
  }

  Result<> publish() {
    const Fd folder = BERTH_TRY(open_file(folder_, O_RDONLY | O_DIRECTORY));
    if (!moves_.empty() && !failpoint("unsynced_layer") && ::syncfs(folder.get()) != 0) return cannot("sync ", folder_);
    bool repaired = false;
    for (const auto& [from, to] : layer_moves_) {
      // One that is there is never replaced, since an instance may be using it. Another pull may have just made it.
      if (::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) continue;
      if (errno != EEXIST) return cannot("rename ", from, " to ", to);
      repaired |= BERTH_TRY(repair_layer(to, from));
    }
    if (repaired && ::syncfs(folder.get()) != 0) return cannot("sync ", folder_);
    for (const auto& [from, to] : moves_) BERTH_TRY(rename_file(from, to));
    // Even with nothing to move: whoever put the content there may have been killed before syncing its names.
    return content_.sync_names();
  }

  const Content& content_;
  const Image& image_;
  ImageSource& source_;
  const Progress& progress_;
  const Scrutiny scrutiny_;
  const std::string folder_ = cat(content_.scratch(), '/', new_id());
  std::vector<StagedLayer> staged_;
  std::vector<std::pair<std::string, std::string>> layer_moves_;
  std::vector<std::pair<std::string, std::string>> moves_;  ///< Of files.
  std::mutex mutex_;
  Result<> outcome_;
};

}  // namespace

Result<> Content::add(const ResolvedImage& resolved, ImageSource& source, const Progress& progress,
                      Scrutiny scrutiny) const {
  return Addition(*this, resolved.image, source, progress, scrutiny).run(resolved);
}

Result<Content> Content::open(const std::string& folder, Keep keep, int64_t max_layer_bytes) {
  Content content(folder, keep);
  content.max_layer_bytes_ = max_layer_bytes;
  BERTH_TRY(make_folders(folder));
  for (const char* part : {"/blobs", "/layers", "/scratch"}) BERTH_TRY(make_folders(folder + part));
  // The folder itself stays, since a full disk would not give it back.
  const Strings leftovers = BERTH_TRY(list_folder(content.scratch()));
  for (const std::string& name : leftovers) BERTH_TRY(remove_tree(cat(content.scratch(), '/', name)));
  return content;
}

std::string Content::blob_path(const std::string& digest) const { return cat(folder_, "/blobs/", hex_of(digest)); }

std::string Content::layer_path(const Layer& layer) const { return cat(folder_, "/layers/", hex_of(layer.chain_id)); }

std::string Content::stamp_path(const Layer& layer) const { return cat(folder_, "/stamps/", hex_of(layer.chain_id)); }

Result<Image> Content::load(const std::string& manifest_digest) const {
  return BERTH_TRY(resolve(manifest_digest)).image;
}

Result<ResolvedImage> Content::resolve(const std::string& manifest_digest) const {
  if (!is_digest(manifest_digest) || !exists(blob_path(manifest_digest)))
    return fail(Status::not_found, "there is no image ", printable(manifest_digest), " here");
  const auto read = [&](const std::string& digest) -> Result<std::string> {
    auto text = read_file(blob_path(digest), max_document_bytes);
    if (text && digest_of(*text) == digest) return text;
    // These say nothing about the file.
    if (!text && contains(std::array{EMFILE, ENFILE, ENOMEM}, text.error().system_code)) return text;
    return fail(Status::failed, "image ", manifest_digest,
                " is damaged: ", text ? blob_path(digest) + " has been changed" : text.error().message,
                "; pull or import it again")
        .because(image_damaged);
  };
  std::string manifest = BERTH_TRY(read(manifest_digest));
  std::string config = BERTH_TRY(read(BERTH_TRY(config_of(manifest)).digest));
  Image image = BERTH_TRY(parse_image(manifest, config));
  return ResolvedImage{std::move(image), manifest_digest, std::move(manifest), std::move(config)};
}

Result<Json> Content::config_document(const Image& image) const {
  const std::string text = BERTH_TRY(read_file(blob_path(image.config_blob.digest), max_document_bytes));
  return Json::parse(text).within("the config of image ", image.manifest.digest);
}

Result<Strings> Content::set_aside_all_but(const Kept& kept) const {
  std::set<std::string> needed;
  for (const std::string& digest : kept.blobs) needed.insert(blob_path(digest));
  for (const auto& image : kept.images) {
    needed.insert({blob_path(image->manifest.digest), blob_path(image->config_blob.digest)});
    for (const Layer& layer : image->layers)
      needed.insert({blob_path(layer.digest), layer_path(layer), stamp_path(layer)});
  }
  for (const std::string& name : kept.every_layer ? Strings{} : list_folder(folder_ + "/stamps").value_or({})) {
    if (const std::string path = cat(folder_, "/stamps/", name); !needed.contains(path)) BERTH_TRY(remove_tree(path));
  }
  Strings set_aside;
  for (const std::string_view part : {"/blobs/", "/layers/"}) {
    if (part == "/layers/" && kept.every_layer) continue;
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

}  // namespace berth::images
