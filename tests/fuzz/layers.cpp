// SPDX-License-Identifier: Apache-2.0
// Layers, and what is then done inside the tree that they make. Beside that tree is a folder that they all aim at.
#include <archive.h>
#include <archive_entry.h>

#include "core/images/decompress.hpp"
#include "core/images/layer.hpp"
#include "internal/tree_copy.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"
#include "tests/fuzz/targets.hpp"

namespace berth::fuzz {
namespace {

constexpr int64_t fuzzed_layer_bytes = 1 << 20;
constexpr std::string_view secret = "not for the image";

/// A tar's checksums would defeat a fuzzer, so a line stands for an entry: its type, its path, and its link's target.
/// A tilde is the whole path of the folder outside.
std::string tar_of(std::string_view lines, const std::string& outside,
                   int (*compress)(archive*) = ::archive_write_add_filter_none) {
  std::string tar;
  const std::unique_ptr<archive, decltype(&::archive_write_free)> writer(::archive_write_new(), ::archive_write_free);
  ::archive_write_set_format_pax_restricted(writer.get());
  ::archive_write_set_bytes_per_block(writer.get(), 0);
  compress(writer.get());
  const auto take = [](archive* /*writer*/, void* text, const void* data, size_t size) -> la_ssize_t {
    static_cast<std::string*>(text)->append(static_cast<const char*>(data), size);
    return static_cast<la_ssize_t>(size);
  };
  ::archive_write_open(writer.get(), &tar, nullptr, take, nullptr);
  for (const std::string& line : split(lines, '\n')) {
    Strings parts = split(line, ' ');
    parts.resize(3, "x");
    for (std::string& part : parts) {
      if (part.starts_with('~')) part.replace(0, 1, outside);
    }
    const std::map<std::string, mode_t> types{{"d", S_IFDIR}, {"s", S_IFLNK}, {"c", S_IFCHR}, {"p", S_IFIFO}};
    const std::unique_ptr<archive_entry, decltype(&::archive_entry_free)> entry(::archive_entry_new(),
                                                                                ::archive_entry_free);
    ::archive_entry_set_pathname(entry.get(), parts[1].c_str());
    ::archive_entry_set_mode(entry.get(), (types.contains(parts[0]) ? types.at(parts[0]) : S_IFREG) | 0751);
    ::archive_entry_set_uid(entry.get(), ::geteuid());
    ::archive_entry_set_gid(entry.get(), ::getegid());
    ::archive_entry_set_size(entry.get(), 0);
    if (parts[0] == "s") ::archive_entry_set_symlink(entry.get(), parts[2].c_str());
    if (parts[0] == "h") ::archive_entry_set_hardlink(entry.get(), parts[2].c_str());
    if (parts[0] == "x") ::archive_entry_xattr_add_entry(entry.get(), parts[2].c_str(), "y", 1);
    ::archive_write_header(writer.get(), entry.get());
  }
  ::archive_write_close(writer.get());
  return tar;
}

/// Any change to a file, even a new link to it, moves its time of change.
std::string state_of(const std::string& top) {
  std::string state = join(list_folder(top).take());
  for (const char* path : {"/outside", "/outside/secret"}) {
    struct stat status {};
    ::lstat((top + path).c_str(), &status);
    state += cat(' ', status.st_mode, ' ', status.st_nlink, ' ', status.st_size, ' ', status.st_mtim.tv_sec, ' ',
                 status.st_ctim.tv_nsec);
  }
  return state;
}

bool apply_layer(const std::string& packed, const std::string& folder, const Strings& lowers) {
  const Fd root = open_file(folder, O_PATH | O_DIRECTORY).take();
  StringReader source(packed);
  const auto tar = images::decompress(source);
  const auto notes = tar ? images::unpack_layer(**tar, root.get(), fuzzed_layer_bytes) : tar.error();
  return notes && images::finish_layer(root.get(), *notes, lowers);
}

/// As a launcher does with a mount's target, and a backend with a flattened image.
void use_tree(const Strings& layers, const std::string& flat, std::string_view lines) {
  const Fd root = open_file(flat, O_PATH | O_DIRECTORY).take();
  for (const std::string& layer : images::visible_layers(layers))
    (void)copy_tree(open_file(layer, O_PATH | O_DIRECTORY).take().get(), root.get());
  for (const std::string& path : words(lines)) {
    require(read_file_in_root(root.get(), path, 100).value_or("") != secret, "nothing outside is read");
    if (path.size() % 2 == 0) (void)write_file_in_root(root.get(), path, "x", 0644);
    (void)make_folders_in_root(root.get(), path);
  }
}

void run_layers(std::string_view input) {
  const std::string top = fresh_folder("layers");
  for (const char* part : {"/outside", "/lower", "/upper", "/flat"}) (void)make_folders(top + part);
  (void)write_file(top + "/outside/secret", secret);
  const std::string before = state_of(top);
  const size_t choice = take_choice(input, 4);
  if (choice == 0) {
    apply_layer(std::string(input), top + "/lower", {});
  } else {
    const auto [lower, upper] = cut(input, '|');
    Strings layers;
    if (apply_layer(tar_of(lower, top + "/outside"), top + "/lower", {})) layers.push_back(top + "/lower");
    if (apply_layer(tar_of(upper.value_or(""), top + "/outside"), top + "/upper", layers))
      layers.push_back(top + "/upper");
    use_tree(layers, top + "/flat", input);
  }
  require(state_of(top) == before, "nothing outside is changed");
}

Strings layer_seeds() {
  Strings seeds;
  for (const auto compress :
       {::archive_write_add_filter_none, ::archive_write_add_filter_gzip, ::archive_write_add_filter_zstd})
    seeds.push_back(with_choice(0, tar_of("d a\nx a/b user.c\nh c a/b", "", compress)));
  for (const char* lines :
       {"s a ~\nf a/secret\nh b a/secret|h c a/secret\nf a/.wh.secret", "s a ../outside\nd a/b|d a\nf a/.wh..wh..opq",
        "f ../outside/new\nh a ../outside/secret|h b ~/secret",
        "d a\nf a/b\ns c a/../..|f .wh.a\ns a c/outside\nc a/secret",
        "d a/b\ns a ~\nx a/secret trusted.overlay.redirect|h z a/b\ns z ~/secret\np y"})
    seeds.push_back(with_choice(1, lines));
  return seeds;
}

}  // namespace

const Target layers{"layers", run_layers, layer_seeds};

}  // namespace berth::fuzz
