// SPDX-License-Identifier: Apache-2.0
#include "core/model/syntax/log_tag.hpp"

#include <berth/start.hpp>

#include "support/text.hpp"

namespace berth {

Result<std::string> expand_log_tag(std::string_view tag, const LogTagValues& values) {
  if (tag.empty()) return values.id;
  const StringMap known{{".ID", values.id},
                        {".FullID", values.id},
                        {".Name", values.name},
                        {".ImageName", values.image},
                        {".DaemonName", "berth"}};
  if (printable(tag) != tag) return invalid("the log tag ", quote(tag), " has a control character");
  std::string text;
  for (size_t open = 0; (open = tag.find("{{")) != std::string_view::npos;) {
    const size_t close = tag.find("}}", open);
    const auto found = known.find(std::string(trim(tag.substr(open + 2, close - open - 2))));
    if (close == std::string_view::npos || found == known.end())
      return invalid("a log tag cannot have ", quote(tag.substr(open)),
                     "; it can have {{.ID}}, {{.FullID}}, {{.Name}}, {{.ImageName}} and {{.DaemonName}}");
    text += cat(tag.substr(0, open), found->second);
    tag.remove_prefix(close + 2);
  }
  return cat(text, tag);
}

}  // namespace berth
