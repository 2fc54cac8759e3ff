#pragma once

#include <berth/start.hpp>
#include "internal/fields.hpp"

namespace berth {

/// What `berth plugin check` was asked. It is the one argument of berth-plugin-check, as JSON.
struct CheckOrder {
  std::string library;
  std::string settings = "{}";
  std::string image;
  std::string hosting;  ///< Both, if it is empty.
  Strings cases;
  std::string format = "table";
  std::string junit_file;
  int timeout_seconds = 20;

  void fields(auto& field) {
    BERTH_FIELDS(field.required, library, settings);
    BERTH_FIELDS(field.optional, image, hosting, cases);
    field.required("format", format);
    field.optional("junit_file", junit_file);
    field.required("timeout_seconds", timeout_seconds);
  }
};

}  // namespace berth
