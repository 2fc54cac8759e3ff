// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "internal/fields.hpp"
#include "plugins/docker/engine/engine.hpp"

namespace berth::docker {

struct TlsSettings : TlsFiles {
  void fields(auto& field) {
    field.optional("ca", ca);
    field.optional("cert", certificate);
    field.optional("key", key);
  }
};

/// Those of the backend's settings that say how to reach its engine.
struct EngineSettings {
  std::string host = "unix:///var/run/docker.sock";
  std::optional<TlsSettings> tls;

  [[nodiscard]] Result<EngineAddress> address() const {
    std::optional<TlsFiles> files = tls;
    if (files) files->only_ca = !files->ca.empty();
    return EngineAddress::parse(host, files);
  }

  void fields(auto& field) {
    field.always("host", host);
    field.optional("tls", tls);
  }
};

}  // namespace berth::docker
