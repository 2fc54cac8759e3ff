// What can be checked without running a workload.
#include <link.h>

#include "core/backends/library.hpp"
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
  BERTH_TRY(expect(again.ready == rig.probed.ready && again.features == rig.probed.features,
                   "two probes in a row gave different answers"));
  BERTH_TRY(expect(again.ready || !again.reason.empty(), "the backend is not ready, and gives no reason"));
  BERTH_TRY(check_spelling(again.features, known_features(), "feature"));
  BERTH_TRY(expect(!rig.declares("network") || rig.uses("network"),
                   "the backend declares the feature network, and its manifest lacks that service"));
  BERTH_TRY(expect(!rig.declares("stdin") || rig.declares("streams") || rig.offers("attach"),
                   "the backend declares stdin, and has neither streams nor attach to carry it"));
  BERTH_TRY(expect(rig.offers("pause") == rig.offers("unpause"), "the backend has only one of pause and unpause"));
  BERTH_TRY(expect(!rig.declares("lasting_root") || (rig.offers("root.list") && rig.offers("root.remove")),
                   "the backend declares lasting_root, and lacks root.list or root.remove"));
  return expect(!rig.declares("volumes") || (rig.offers("volume.list") && rig.offers("volume.remove")),
                "the backend declares volumes, and lacks volume.list or volume.remove");
}

}  // namespace berth::checker
