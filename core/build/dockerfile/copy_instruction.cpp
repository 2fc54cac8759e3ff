// SPDX-License-Identifier: Apache-2.0
#include "core/build/dockerfile/copy_instruction.hpp"

#include "core/build/context/patterns.hpp"
#include "core/build/dockerfile/file_mode.hpp"
#include "core/build/dockerfile/grammar.hpp"
#include "core/model/syntax/image_name.hpp"
#include "support/text.hpp"
#include "support/url.hpp"

namespace berth::build {
namespace {

bool is_web_address(std::string_view text) { return text.starts_with("http://") || text.starts_with("https://"); }

Result<CopySource> read_source(const Instruction& instruction, const std::string& written, const Settings& settings) {
  if (const auto begun = instruction.is_json ? std::nullopt : heredoc_in(written)) {
    const auto found = std::ranges::find(instruction.heredocs, begun->name, &Heredoc::name);
    if (found == instruction.heredocs.end()) return invalid("the here-document ", quote(begun->name), " has no text");
    std::string content = found->content();
    if (found->expands) content = BERTH_TRY(expand_document(content, settings.variables()));
    return CopySource{.text = InlineFile{found->name, std::move(content)}};
  }
  const std::string text = BERTH_TRY(settings.expand(written));
  CopySource source{.git = git_source_in(text)};
  if (!source.git && !is_web_address(text)) return CopySource{text.empty() ? "." : text};
  if (instruction.keyword == "COPY") return invalid("only ADD can fetch ", printable(without_passwords(text)));
  if (!source.git) source.url = text;
  if (const auto keep = instruction.flag("--keep-git-dir"); keep && source.git)
    source.git->keeps_git_dir = BERTH_TRY(parse_switch(*keep));
  return source;
}

Result<> check_checksum(const CopyStep& copy) {
  if (copy.checksum.empty()) return {};
  const CopySource& source = copy.sources.front();
  if (copy.sources.size() != 1 || (source.url.empty() && !source.git))
    return invalid("--checksum is for one URL or repository");
  if (source.git ? consists_of(copy.checksum, "0123456789abcdef") : is_digest(copy.checksum)) return {};
  return invalid("--checksum takes ", source.git ? "a commit's hash" : "sha256: and 64 hexadecimal digits");
}

}  // namespace

Result<CopyStep> read_copy(const Instruction& instruction, const Settings& settings) {
  const auto text_of = [&](const char* flag) { return settings.expand(instruction.flag(flag).value_or("")); };
  const auto is_on = [&instruction](const char* flag, bool usually) {
    return parse_switch(instruction.flag(flag).value_or("")).value_or(usually);
  };
  CopyStep copy;
  copy.owner = BERTH_TRY(text_of("--chown"));
  copy.mode = BERTH_TRY(text_of("--chmod"));
  copy.checksum = BERTH_TRY(text_of("--checksum"));
  if (!copy.mode.empty()) BERTH_TRY(change_mode(0, copy.mode).within("--chmod"));
  for (const std::string& pattern : instruction.values_of("--exclude"))
    copy.excludes.push_back(BERTH_TRY(settings.expand(pattern)));
  BERTH_TRY(PathFilter::of(copy.excludes).within("--exclude"));
  copy.link = is_on("--link", false);
  copy.parents = is_on("--parents", false);
  copy.unpacks_files = is_on("--unpack", instruction.keyword == "ADD");
  copy.unpacks_downloads = is_on("--unpack", false);
  for (size_t index = 0; index + 1 < instruction.arguments.size(); ++index)
    copy.sources.push_back(BERTH_TRY(read_source(instruction, instruction.arguments[index], settings)));
  BERTH_TRY(check_checksum(copy));
  const std::string written = BERTH_TRY(settings.expand(instruction.arguments.back()));
  copy.destination = settings.from_working_dir(written);
  const bool is_folder = written.empty() || written == "." || written.ends_with('/') || written.ends_with("/.");
  if (is_folder && copy.destination != "/") copy.destination += '/';
  return copy;
}

std::string history_of(const std::string& keyword, const CopyStep& copy) {
  Strings parts{keyword};
  if (copy.parents) parts.emplace_back("--parents");
  if (!copy.owner.empty()) parts.push_back("--chown=" + copy.owner);
  if (!copy.mode.empty()) parts.push_back("--chmod=" + copy.mode);
  for (const CopySource& source : copy.sources)
    parts.push_back(source.text  ? "<<" + source.text->name
                    : source.git ? source.git->repository
                                 : source.path + source.url);
  parts.push_back(copy.destination);
  return without_passwords(join(parts, " "));
}

std::optional<GitSource> git_source_in(std::string_view text) {
  const auto [address, fragment] = cut(text, '#');
  const auto [repository, query] = cut(address, '?');
  const size_t at = repository.find('@');
  const size_t colon = repository.find(':');
  const bool is_like_scp = at > 0 && at < colon && colon != std::string::npos && colon < repository.find('/');
  if (!is_like_scp && !repository.starts_with("git://") && !repository.starts_with("ssh://") &&
      !(is_web_address(repository) && repository.ends_with(".git")))
    return std::nullopt;
  const auto [ref, folder] = cut(fragment.value_or(""), ':');
  GitSource source{std::string(repository), std::string(ref), std::string(folder.value_or(""))};
  for (const auto& [key, value] : split_query(query.value_or(""))) {
    if (key == "subdir") source.folder = value;
    if (key == "ref" || ((key == "commit" || key == "checksum") && source.ref.empty())) source.ref = value;
    if (key == "branch" || key == "tag") source.ref = cat(key == "tag" ? "refs/tags/" : "refs/heads/", value);
    if (key == "keep-git-dir") source.keeps_git_dir = parse_switch(value).value_or(true);
  }
  return source;
}

std::string without_passwords(std::string text) {
  for (size_t start = 0; (start = text.find("://", start)) != std::string::npos;) {
    start += 3;
    const size_t at = text.substr(start, text.find_first_of("/ ", start) - start).rfind('@');
    if (at != std::string::npos) text.replace(start, at, "xxxxx");
  }
  return text;
}

std::string escape_wildcards(std::string_view path) {
  std::string pattern;
  for (const char letter : path) pattern += cat(contains(std::string_view("*?[\\"), letter) ? "\\" : "", letter);
  return pattern;
}

}  // namespace berth::build
