// SPDX-License-Identifier: Apache-2.0
#include "core/model/protocol/error_codes.hpp"
#include "core/model/syntax/units.hpp"
#include "hosts/berth/front/commands.hpp"
#include "hosts/berth/front/credentials.hpp"
#include "internal/json_lines.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// One line on a terminal, redrawn in place. Elsewhere it shows nothing.
class ProgressLine {
 public:
  explicit ProgressLine(bool wanted) : shown_(wanted && ::isatty(STDERR_FILENO) == 1) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { draw({}); }

  void update(const Json& progress) {
    constexpr int64_t width = 30;
    layers_[progress["layer"].integer()] = progress;
    int64_t bytes = 0;
    int64_t total = 0;
    int done = 0;
    for (const auto& [index, layer] : layers_) {
      bytes += layer["bytes"].integer();
      total += layer["total"].integer();
      done += layer["done"].boolean() ? 1 : 0;
    }
    const int64_t filled = std::clamp<int64_t>(bytes / std::max<int64_t>(total / width, 1), 0, width);
    draw(cat('[', std::string(filled, '='), std::string(width - filled, ' '), "] ", format_bytes(bytes), " of ",
             format_bytes(total), ", ", done, " of ", layers_.size(), " layers"));
  }

 private:
  void draw(const std::string& text) const {
    if (shown_) (void)write_all(STDERR_FILENO, cat('\r', text, "\x1b[K"));
  }

  bool shown_;
  std::map<int64_t, Json> layers_;
};

Result<Json> transfer(const Client& client, const std::string& verb, const Json& request, bool quiet) {
  const Response response = BERTH_TRY(client.request("POST", "/api/images/" + verb, {}, request));
  ProgressLine progress(!quiet);
  Json image;
  BERTH_TRY(read_json_lines(*response.message, [&](const Json& line) -> Result<> {
    if (line.find("error") != nullptr) return error_in(line);
    if (line.find("progress") != nullptr) progress.update(line["progress"]);
    if (line.find("image") != nullptr) image = line["image"];
    return {};
  }));
  if (image.is_null())
    return fail(Status::failed, "the node ended the ", verb, " of ", request["name"].string(), " without a result");
  return image;
}

}  // namespace

Result<Json> pull(const Client& client, const std::string& name, const std::string& platform, bool quiet,
                  const std::optional<ImageUse>& use) {
  const CredentialMap credentials = BERTH_TRY(stored_credentials(BERTH_TRY(ImageName::parse(name))));
  return transfer(client, "pull", to_json(PullRequest{name, credentials, use, platform}), quiet);
}

Result<Json> push(const Client& client, const std::string& name, bool quiet) {
  const CredentialMap credentials = BERTH_TRY(stored_credentials(BERTH_TRY(ImageName::parse(name))));
  return transfer(client, "push", to_json(PushRequest{name, credentials}), quiet);
}

}  // namespace berth
