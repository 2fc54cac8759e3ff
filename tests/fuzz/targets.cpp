// SPDX-License-Identifier: Apache-2.0
#include "tests/fuzz/targets.hpp"

#include "support/files.hpp"

namespace berth::fuzz {

void require(bool holds, std::string_view rule) {
  if (holds) return;
  (void)write_all(STDERR_FILENO, cat("this rule is broken: ", rule, '\n'));
  std::abort();
}

size_t take_choice(std::string_view& input, size_t count) {
  if (input.empty()) return 0;
  const size_t choice = static_cast<uint8_t>(input.front()) % count;
  input.remove_prefix(1);
  return choice;
}

std::string with_choice(size_t choice, std::string_view rest) { return cat(static_cast<char>(choice), rest); }

std::string fresh_folder(std::string_view name) {
  static const struct Top {
    std::string path = "/tmp/berth-fuzz-XXXXXX";
    Top() { require(::mkdtemp(path.data()) != nullptr, "a folder can be made"); }
    Top(const Top&) = delete;
    Top& operator=(const Top&) = delete;
    ~Top() { (void)remove_tree(path); }
  } top;
  std::string path = cat(top.path, '/', name);
  require(remove_tree(path) && make_folders(path), "whatever was made can be removed");
  return path;
}

}  // namespace berth::fuzz
