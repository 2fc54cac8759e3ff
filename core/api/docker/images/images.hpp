// SPDX-License-Identifier: Apache-2.0
// What the routes of images share, and what those of containers and the system need of images.
#pragma once

#include "core/api/docker/request.hpp"

namespace berth::api::docker {

/// By a name, an Id or a prefix of one. Fails with Status::not_found, also if it is not here for that platform.
Result<images::ImageRecord> choose_image(engine::Engine& engine, const std::string& name,
                                         const std::string& platform = {});
/// Likewise, with a lease.
Result<std::pair<images::ImageRecord, images::ImageHandle>> find_image(engine::Engine& engine, const std::string& name,
                                                                       const std::string& platform = {});

/// The `config` object of its config blob.
Result<Json> image_config(engine::Engine& engine, const images::Image& image);

/// The rows of GET /images/json with no filter, and with their shared sizes and their containers counted.
Result<Json> image_summaries(const Request& request);

/// For GET /system/df. The whole cache is one row.
Result<Json> build_cache_rows(const Request& request);

/// The JSON in a header such as X-Registry-Auth. Null if it holds anything else.
Json json_in_header(const Request& request, std::string_view name);
/// From an object like that header's. Nothing if they are empty.
Result<std::optional<Credentials>> registry_credentials(const Json& object);

/// Answers POST /commit, for a container that has that Config. `write_layer` makes a tar of its changes.
Result<> commit_image(const Request& request, const images::Image& base, const Json& container_config,
                      const std::function<Result<>(const PieceSink&)>& write_layer);

/// Words a missing image as Docker does, since clients look for that.
Error image_error(const Error& error, const std::string& name);

/// With the request's `tag`, if it has one, in place of any tag or digest that is written. Nothing for an empty text.
Result<std::optional<ImageName>> image_name_in(const Request& request, const std::string& written);

/// Ends a stream of progress. A failure before its first line is returned, and a later one becomes its last line.
Result<> end_image_progress(const Request& request, const Result<>& outcome);

}  // namespace berth::api::docker
