// SPDX-License-Identifier: Apache-2.0
// An image's way over the connection of a `fetch` call. The fetching side asks for a blob with an input frame that
// holds its digest, and gets output frames up to an empty one, or an errors frame.
#pragma once

#include "core/images/content.hpp"
#include "support/connection.hpp"

namespace berth::rpc {

/// Answers one request, if the blob is one of that image's.
Result<> send_blob(Connection& connection, const images::Content& content, const std::string& image_digest,
                   const std::string& blob_digest);

/// The image of this digest, from the other end of the connection.
Result<std::unique_ptr<images::ImageSource>> source_over(Connection& connection, const std::string& digest);
/// Adds it with no name, verifying every blob.
Result<> fetch_content(Connection& connection, const images::Content& content, const std::string& digest);

}  // namespace berth::rpc
