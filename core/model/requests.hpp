// Bodies of API requests that are not a spec.
#pragma once

#include "core/model/image_name.hpp"

namespace berth {

struct PullRequest {
  std::string name;
  CredentialMap credentials;

  void fields(auto& field) {
    field.required("name", name);
    field.optional("credentials", credentials);
  }
};

struct AbortRequest {
  std::string signal;
  void fields(auto& field) { field.optional("signal", signal); }
};

}  // namespace berth
