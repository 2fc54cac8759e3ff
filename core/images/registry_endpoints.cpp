// SPDX-License-Identifier: Apache-2.0
#include "core/images/registry_endpoints.hpp"

#include "support/files.hpp"

namespace berth::images {
namespace {

/// In such a folder each NAME.crt is an authority, and NAME.cert with NAME.key is a client certificate.
Result<> add_certificates(const std::string& folder, RegistryTls& tls) {
  for (const std::string& name : list_folder(folder).value_or({})) {
    const std::string path = cat(folder, '/', name);
    if (name.ends_with(".crt")) tls.ca_files.push_back(path);
    if (!name.ends_with(".cert") || !tls.certificate_file.empty()) continue;
    tls.certificate_file = path;
    tls.key_file = path.substr(0, path.rfind('.')) + ".key";
    if (!exists(tls.key_file))
      return invalid("the client certificate ", path, " has no ", base_name(tls.key_file), " beside it");
  }
  return {};
}

}  // namespace

Result<std::vector<RegistryEndpoint>> endpoints_of(const std::string& registry, const RegistryConfigs& registries,
                                                   const CredentialMap& credentials) {
  const auto config_of = [&registries](const std::string& key) {
    return registries.contains(key) ? registries.at(key) : RegistryConfig{};
  };
  const RegistryConfig origin = config_of(registry);
  Strings urls = origin.mirrors;
  urls.push_back(cat("https://", registry == default_registry ? "registry-1." : "", registry));

  std::vector<RegistryEndpoint> endpoints;
  for (const std::string& text : urls) {
    const Url url = BERTH_TRY(Url::parse(text));
    const std::string key = registry_key(text);
    const RegistryConfig own = config_of(key);
    RegistryTls tls{.certificate_file = own.certificate_file, .key_file = own.key_file};
    if (const std::string& ca_file = own.ca_file.empty() ? origin.ca_file : own.ca_file; !ca_file.empty())
      tls.ca_files.push_back(ca_file);
    // Whoever could forge its certificate could as well answer in plain HTTP.
    const bool insecure = own.insecure || url.is_loopback();
    tls.verify = !insecure || !tls.ca_files.empty();
    for (const char* folder : {"/etc/docker/certs.d/", "/etc/containers/certs.d/"})
      BERTH_TRY(add_certificates(folder + key, tls));
    endpoints.push_back(
        {url, tls, insecure, credentials.contains(key) ? std::optional(credentials.at(key)) : std::nullopt});
  }
  return endpoints;
}

}  // namespace berth::images
