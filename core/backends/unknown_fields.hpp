// SPDX-License-Identifier: Apache-2.0
// The fields that a backend sends and the host ignores, which are most often misspelt ones.
#pragma once

#include <berth/start.hpp>

#include "support/json.hpp"

namespace berth::backends {

struct UnknownField {
  std::string parent;  ///< Such as "instances.exit.". It is empty for a field of the document itself.
  std::string name;
  std::string meant;  ///< The known field that it resembles, if any.
};

// A backend may pass on whole a document that the host gave it, so that document's fields are not unknown. Nor is a
// null, which counts as absent. A call that the host does not know has none.

std::vector<UnknownField> unknown_in_request(std::string_view service, const Json& request);
std::vector<UnknownField> unknown_in_reply(std::string_view operation, const Json& reply);

}  // namespace berth::backends
