// Content::add(): one pass over each layer verifies, stores and unpacks it.
#include <mutex>

#include "core/images/content.hpp"
#include "core/images/decompress.hpp"
#include "core/images/layer.hpp"
#include "core/model/identity.hpp"
#include "core/store/disk.hpp"
#include "core/trust/digest.hpp"
#include "support/files.hpp"
#include "support/worker_pool.hpp"

namespace berth {
namespace {

constexpr size_t parallel_layers = 4;
constexpr std::chrono::milliseconds progress_interval{100};

Result<> discard(std::string_view /*piece*/) { return {}; }

class Addition {
 public:
  Addition(const Content& content, const Image& image, ImageSource& source, const Progress& progress)
      : content_(content), image_(image), source_(source), progress_(progress), drafts_(image.layers.size()) {}
  Addition(const Addition&) = delete;
  Addition& operator=(const Addition&) = delete;
  ~Addition() { (void)remove_tree(folder_); }

  Result<> run(const ResolvedImage& resolved) {
    BERTH_TRY(check_disk(content_.scratch()));
    for (const Layer& layer : image_.layers) BERTH_TRY(check_layer_size(layer.size, content_.max_layer_bytes()));
    BERTH_TRY(make_folders(folder_));
    BERTH_TRY(take_layers());
    Strings lowers;
    for (size_t index = 0; index < drafts_.size(); ++index) {
      const std::string path = content_.layer_path(image_.layers[index]);
      if (const auto& notes = drafts_[index].notes) {
        const Fd root = BERTH_TRY(open_file(draft_of("layer", index), O_PATH | O_DIRECTORY));
        BERTH_TRY(finish_layer(root.get(), *notes, lowers).within("layer ", index + 1));
        moves_.emplace_back(draft_of("layer", index), path);
      }
      lowers.push_back(drafts_[index].notes ? draft_of("layer", index) : path);
      if (drafts_[index].has_blob)
        moves_.emplace_back(draft_of("blob", index), content_.blob_path(image_.layers[index].digest));
    }
    BERTH_TRY(stage(image_.config_blob.digest, resolved.config_text));
    BERTH_TRY(stage(image_.manifest.digest, resolved.manifest_text));
    return publish();
  }

 private:
  struct Draft {
    bool has_blob = false;
    std::optional<LayerNotes> notes;
  };

  [[nodiscard]] std::string draft_of(std::string_view what, size_t index) const {
    return cat(folder_, '/', what, index);
  }

  Result<> take_layers() {
    {
      WorkerPool workers(parallel_layers);
      for (size_t index = 0; index < drafts_.size(); ++index) {
        workers.submit([this, index] {
          const auto taken = take_layer(index).within("layer ", index + 1);
          const std::lock_guard lock(mutex_);
          if (!taken && outcome_) outcome_ = taken;
        });
      }
    }
    return outcome_;
  }

  /// Also how a layer learns that another has failed.
  Result<> report(size_t index, int64_t bytes, bool done) {
    const std::lock_guard lock(mutex_);
    BERTH_TRY(outcome_);
    const Layer& layer = image_.layers[index];
    return progress_ ? progress_({index, layer.digest, bytes, layer.size, done}) : Result<>();
  }

  Result<> take_layer(size_t index) {
    const Layer& layer = image_.layers[index];
    Draft& draft = drafts_[index];
    draft.has_blob = !exists(content_.blob_path(layer.digest));
    const bool unpack = content_.unpacks() && !exists(content_.layer_path(layer));
    BERTH_TRY(report(index, 0, false));
    if (draft.has_blob) {
      const auto blob = BERTH_TRY(source_.open_blob(layer));
      const Fd copy = BERTH_TRY(open_file(draft_of("blob", index), O_WRONLY | O_CREAT | O_EXCL));
      DiskWatch disk(folder_);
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
      if (bytes > layer.size) return invalid("it is larger than the ", layer.size, " bytes that its manifest gives");
      if (!next_report.passed()) return {};
      next_report = Deadline::in(progress_interval);
      return report(index, bytes, false);
    });
    auto read = read_tar(index, checked, unpack);
    // Damage shows first as bad gzip or tar, but the digest is the better explanation.
    if (!read && (read.error().status != Status::invalid || !checked.drain(discard))) return read;
    BERTH_TRY(expect_digest(digester.finish(), layer.digest));
    return read;
  }

  Result<> read_tar(size_t index, Reader& blob, bool unpack) {
    const auto decoded = BERTH_TRY(decompress(blob));
    Digester digester;
    DiskWatch disk(folder_);
    int64_t bytes = 0;
    WatchedReader tar(*decoded, [&](std::string_view piece) -> Result<> {
      digester.add(piece);
      BERTH_TRY(check_layer_size(bytes += std::ssize(piece), content_.max_layer_bytes()));
      return disk.before_writing(piece.size());
    });
    if (unpack) {
      BERTH_TRY(make_folders(draft_of("layer", index)));
      const Fd root = BERTH_TRY(open_file(draft_of("layer", index), O_PATH | O_DIRECTORY));
      drafts_[index].notes = BERTH_TRY(unpack_layer(tar, root.get(), content_.max_layer_bytes()));
    }
    BERTH_TRY(tar.drain(discard));
    return expect_digest(digester.finish(), image_.layers[index].diff_id).within("once decompressed");
  }

  Result<> stage(const std::string& digest, const std::string& text) {
    if (exists(content_.blob_path(digest))) return {};
    moves_.emplace_back(draft_of("document", moves_.size()), content_.blob_path(digest));
    return write_file(moves_.back().first, text);
  }

  Result<> publish() {
    const Fd folder = BERTH_TRY(open_file(folder_, O_RDONLY | O_DIRECTORY));
    if (!moves_.empty() && ::syncfs(folder.get()) != 0) return cannot("sync ", folder_);
    for (const auto& [from, to] : moves_) {
      // Another pull may have got there first, and an instance may be using its copy.
      if (::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) != 0 && errno != EEXIST) {
        return cannot("rename ", from, " to ", to);
      }
    }
    // Even with nothing to move: whoever put the content there may have been killed before syncing its names.
    return content_.sync_names();
  }

  const Content& content_;
  const Image& image_;
  ImageSource& source_;
  const Progress& progress_;
  const std::string folder_ = cat(content_.scratch(), '/', new_id());
  std::vector<Draft> drafts_;
  std::vector<std::pair<std::string, std::string>> moves_;
  std::mutex mutex_;
  Result<> outcome_;
};

}  // namespace

Result<> Content::add(const ResolvedImage& resolved, ImageSource& source, const Progress& progress) const {
  return Addition(*this, resolved.image, source, progress).run(resolved);
}

}  // namespace berth
