// An image's way over the connection of a `fetch` call. The fetching side asks for a blob with an input frame that
// holds its digest, and gets output frames up to an empty one, or an errors frame.
#pragma once

#include "core/images/images.hpp"
#include "support/connection.hpp"

namespace berth {

/// Answers one request, if the blob is one of that image's.
Result<> send_blob(Connection& connection, Images& images, const std::string& image_digest,
                   const std::string& blob_digest);

/// Adds the image under `name`, verifying every blob.
Result<> fetch_image(Connection& connection, Images& images, const ImageName& name, const std::string& digest);

}  // namespace berth
