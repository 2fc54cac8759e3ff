// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>
#include "internal/fields.hpp"

namespace berth {

/// What `berth plugin check` was asked. It is the one argument of berth-plugin-check, as JSON.
struct CheckOrder {
  std::string library;
  std::string settings = "{}";
  std::string name;
  std::string image;
  std::string hosting;  ///< Both, if it is empty.
  Strings cases;
  std::string format = "table";
  std::string junit_file;
  int timeout_seconds = 0;  ///< Zero is the default, which depends on `under`.
  std::string under;        ///< A shell command to run the one case with.
  bool trace = false;

  void fields(auto& field) {
    BERTH_FIELDS(field.required, library, settings);
    BERTH_FIELDS(field.optional, name, image, hosting, cases, under, trace);
    field.required("format", format);
    field.optional("junit_file", junit_file);
    field.required("timeout_seconds", timeout_seconds);
  }
};

}  // namespace berth
