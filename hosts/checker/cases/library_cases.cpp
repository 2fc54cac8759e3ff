// SPDX-License-Identifier: Apache-2.0
// What can be checked without running a workload.
#include <link.h>

#include "core/backends/library.hpp"
#include "hosts/checker/case_process.hpp"
#include "hosts/checker/cases/cases.hpp"

namespace berth::checker {
namespace {

template <class Part>
Result<Part> part_at(const std::string& file, size_t offset) {
  if (offset > file.size() || file.size() - offset < sizeof(Part))
    return broken("the library is cut short, or is not ELF");
  Part part{};
  std::memcpy(&part, file.data() + offset, sizeof part);
  return part;
}

Result<Strings> exports_of(const std::string& file) {
  const auto header = BERTH_TRY(part_at<ElfW(Ehdr)>(file, 0));
  BERTH_TRY(expect(file.starts_with(ELFMAG), "the library is not an ELF file"));
  const auto section = [&](size_t index) {
    return part_at<ElfW(Shdr)>(file, header.e_shoff + index * sizeof(ElfW(Shdr)));
  };
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const auto table = BERTH_TRY(section(index));
    if (table.sh_type != SHT_DYNSYM) continue;
    const size_t names = BERTH_TRY(section(table.sh_link)).sh_offset;
    Strings exports;
    for (size_t offset = 0; offset < table.sh_size; offset += sizeof(ElfW(Sym))) {
      const auto symbol = BERTH_TRY(part_at<ElfW(Sym)>(file, table.sh_offset + offset));
      if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) continue;
      BERTH_TRY(part_at<char>(file, names + symbol.st_name));
      exports.emplace_back(file.c_str() + names + symbol.st_name);
    }
    return exports;
  }
  return skip("the library has no section headers to find its symbols by");
}

/// A name that this checker does not know may come from a later SDK. One that is close to a known name is a mistake.
Result<> check_spelling(const Strings& given, const Strings& known, std::string_view kind) {
  for (const std::string& name : given) {
    if (const auto meant = nearest(name, known); meant && !contains(known, name))
      return broken("there is no ", kind, ' ', quote(name), suggestion(name, {*meant}));
  }
  return {};
}

Result<> check_unsupported(const Rig& rig) {
  using namespace operations;
  const Strings& offered = rig.backend.description.operations;
  for (const std::string& name : rig.probed.unsupported) {
    BERTH_TRY(expect(!contains(Strings{probe.name, start.name, stop.name, destroy.name, list.name}, name),
                     "the probe lists ", quote(name), " as unsupported, and that operation is required"));
    BERTH_TRY(expect(contains(offered, name), "the probe lists ", quote(name),
                     " as unsupported, and the library has no such operation", suggestion(name, offered)));
  }
  return {};
}

Result<> check_attributes(const StringMap& attributes) {
  for (const auto& [name, value] : attributes) {
    BERTH_TRY(expect(!name.empty() && name.find_first_of("=! ") == std::string::npos && printable(name) == name,
                     "no constraint can name the attribute ", quote(name)));
    BERTH_TRY(expect(printable(value) == value, "the attribute ", quote(name), " has a control character"));
  }
  return {};
}

}  // namespace

Result<> check_exports(const std::string& library) {
  Strings exports = BERTH_TRY(exports_of(BERTH_TRY(read_file(library, size_t{2} << 30))));
  BERTH_TRY(expect(contains(exports, "berth_backend_v1"), "the library does not export berth_backend_v1"));
  const Strings allowed{"berth_backend_v1", "_init", "_fini", "_edata", "_end", "__bss_start"};
  std::erase_if(exports, [&allowed](const std::string& name) { return contains(allowed, name); });
  if (exports.empty()) return {};
  return broken("the library also exports ", exports.front(),
                exports.size() > 1 ? cat(" and ", exports.size() - 1, " more") : "",
                "; link it with the SDK's version script");
}

Result<backends::PluginDescription> check_manifest(const std::string& library) {
  const RunningCall loading("the loading of the library");
  const berth_backend* backend = BERTH_TRY(backends::load_library(library));
  backends::PluginDescription description = BERTH_TRY(backends::describe_backend(backend));
  const std::string file_name = cat("libbackend_", description.manifest.name, ".so");
  BERTH_TRY(expect(base_name(library) == file_name, "by the manifest's name, the library's file must be ", file_name));

  Strings given;
  Strings known;
  const Json manifest = BERTH_TRY(Json::parse(backend->manifest));
  for (const Json& member : manifest) given.push_back(member.key());
  wire::each_field(description.manifest, [&known](auto, const char* name, auto&, auto) { known.emplace_back(name); });
  BERTH_TRY(check_spelling(given, known, "manifest field"));
  known = std::apply([](const auto&... operation) { return Strings{operation.name...}; }, operations::all);
  BERTH_TRY(check_spelling(description.operations, known, "operation"));
  return description;
}

Result<> check_probe(Rig& rig) {
  const ProbeReply again = BERTH_TRY(rig.call(operations::probe, {}));
  BERTH_TRY(expect(again.ready == rig.probed.ready && again.features == rig.probed.features &&
                       again.platforms == rig.probed.platforms && again.isolation == rig.probed.isolation &&
                       again.unsupported == rig.probed.unsupported,
                   "two probes in a row gave different answers"));
  BERTH_TRY(expect(again.ready || !again.reason.empty(), "the backend is not ready, and gives no reason"));
  BERTH_TRY(check_spelling(again.features, known_features(), "feature"));
  const Isolation weakest = rig.backend.description.manifest.isolation;
  BERTH_TRY(expect(rig.isolation() >= weakest, "the probe gives the isolation ", name_of(rig.isolation()),
                   ", and the manifest, which must state the weakest, has ", name_of(weakest)));
  BERTH_TRY(check_unsupported(rig));
  BERTH_TRY(check_attributes(again.attributes));
  BERTH_TRY(expect(!rig.declares("network") || rig.uses("network"),
                   "the backend declares the feature network, and its manifest lacks that service"));
  BERTH_TRY(expect(!rig.declares("stdin") || rig.declares("streams") || rig.offers("attach"),
                   "the backend declares stdin, and has neither streams nor attach to carry it"));
  BERTH_TRY(expect(rig.offers("pause") == rig.offers("unpause"), "the backend has only one of pause and unpause"));
  BERTH_TRY(expect(!rig.declares("lasting_root") || (rig.offers("root.list") && rig.offers("root.remove")),
                   "the backend declares lasting_root, and lacks root.list or root.remove"));
  BERTH_TRY(expect(!rig.offers("root.stat") || (rig.offers("root.read") && rig.offers("root.write")),
                   "the backend offers root.stat, and lacks root.read or root.write"));
  BERTH_TRY(expect(!rig.offers("root.changes") || rig.offers("root.diff"),
                   "the backend offers root.changes, and lacks root.diff"));
  return expect(!rig.declares("volumes") || (rig.offers("volume.list") && rig.offers("volume.remove")),
                "the backend declares volumes, and lacks volume.list or volume.remove");
}

}  // namespace berth::checker
