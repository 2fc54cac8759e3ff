// SPDX-License-Identifier: Apache-2.0
#include "core/images/removal.hpp"

#include "support/text.hpp"

namespace berth::images {
namespace {

bool is_tagged(const ImageRecord& record) { return !record.parsed_name().value_or(ImageName{}).tag.empty(); }

std::string repository_of(const ImageRecord& record) {
  const auto name = record.parsed_name();
  return name ? cat(name->registry, '/', name->repository) : "";
}

}  // namespace

Result<std::vector<ImageRecord>> records_to_remove(const Match& match, const std::vector<ImageRecord>& all,
                                                   bool force) {
  std::vector<ImageRecord> doomed = match.records;
  if (match.by_digest) {
    std::set<std::string> repositories;
    Strings names;
    for (const ImageRecord& record : doomed) {
      if (record.is_nameless()) continue;
      repositories.insert(repository_of(record));
      names.push_back(record.label());
    }
    if (force || (repositories.size() <= 1 && std::ranges::count_if(doomed, is_tagged) <= 1)) return doomed;
    return fail(Status::conflict, "image is referenced in multiple repositories: ", join(names));
  }
  for (const ImageRecord& named : match.records) {
    std::vector<ImageRecord> others;
    std::ranges::copy_if(all, std::back_inserter(others), [&named](const ImageRecord& it) {
      return it.digest == named.digest && it.name != named.name && repository_of(it) == repository_of(named);
    });
    if (is_tagged(named) && std::ranges::none_of(others, is_tagged))
      doomed.insert(doomed.end(), others.begin(), others.end());
  }
  return doomed;
}

}  // namespace berth::images
