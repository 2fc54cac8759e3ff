// SPDX-License-Identifier: Apache-2.0
// What could hinder a node on this machine. Nothing here changes anything.
#pragma once

#include "core/model/settings/node_config.hpp"

namespace berth::doctor {

enum class Severity { ok, skipped, warning, problem };
constexpr std::array<std::string_view, 4> names(Severity /*tag*/) { return {"ok", "skipped", "warning", "problem"}; }

struct Diagnosis {
  std::string check;
  Severity status = Severity::ok;
  std::string detail;
  std::string remedy;

  void fields(auto& field) {
    BERTH_FIELDS(field.required, check, status);
    BERTH_FIELDS(field.always, detail, remedy);
  }
};

Diagnosis examine_port_53(const ComputeConfig& config);
Diagnosis examine_subnet(const ComputeConfig& config);
Diagnosis examine_disk(const std::string& data_dir);

}  // namespace berth::doctor
