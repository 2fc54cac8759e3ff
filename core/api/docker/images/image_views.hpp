// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/api/docker/images/images.hpp"

namespace berth::api::docker {

/// An image as Docker shows it: one Id, with all its names.
struct ImageView {
  std::vector<images::ImageRecord> records;
  images::Image image;  ///< Empty if it is damaged.
  Json document;        ///< Its config blob.
  int64_t created_ns = 0;

  /// Every image, the newest first.
  static std::vector<ImageView> all(engine::Engine& engine);
  static Result<ImageView> find(engine::Engine& engine, const std::string& name);

  [[nodiscard]] const std::string& id() const { return records.front().digest; }
  [[nodiscard]] Strings tags() const;
  /// REPOSITORY@DIGEST, for each repository that it has a name in.
  [[nodiscard]] Strings digests() const;
  [[nodiscard]] StringMap labels() const;
  [[nodiscard]] int64_t bytes_shared_among(const std::vector<ImageView>& views) const;

  [[nodiscard]] Json summary(const Request& request) const;
  [[nodiscard]] Result<Json> details(const Request& request) const;
  [[nodiscard]] Json history(const Request& request) const;
};

}  // namespace berth::api::docker
