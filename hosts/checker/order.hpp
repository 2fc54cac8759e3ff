#pragma once

#include <berth/start.hpp>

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
  int patience_seconds = 20;

  void fields(auto& field) {
    field.required("library", library);
    field.required("settings", settings);
    field.optional("image", image);
    field.optional("hosting", hosting);
    field.optional("cases", cases);
    field.required("format", format);
    field.optional("junit_file", junit_file);
    field.required("patience_seconds", patience_seconds);
  }
};

}  // namespace berth
