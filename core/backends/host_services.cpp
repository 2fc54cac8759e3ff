// SPDX-License-Identifier: Apache-2.0
#include "core/backends/host_services.hpp"

#include "core/base/log.hpp"
#include "core/images/decompress.hpp"
#include "core/images/layer.hpp"
#include "support/files.hpp"
#include "support/tar_writer.hpp"
#include "support/text.hpp"

namespace berth::backends {
namespace {

struct ServiceTable {
  /// `serve` takes the request, and the deadline if it wants it.
  template <class Request, class Reply, class Serve>
  void add(const Operation<Request, Reply>& service, Serve serve) {
    services[service.name] = [serve](const Json& message, const Deadline& deadline) -> Result<Json> {
      const Request request = BERTH_TRY(from_json<Request>(message));
      const auto run = [&] {
        if constexpr (std::is_invocable_v<Serve, Request>) {
          return serve(request);
        } else {
          return serve(request, deadline);
        }
      };
      if constexpr (std::is_same_v<Reply, Nothing>) {
        BERTH_TRY(run());
        return Json::object();
      } else {
        return to_message(BERTH_TRY(Result<Reply>(run())));
      }
    };
  }

  std::map<std::string, std::function<Result<Json>(const Json&, const Deadline&)>> services;
};

/// A workload may be changing the folder meanwhile, and still cannot lead this outside it. Sockets are left out.
Result<> pack_folder(const ArchiveRequest& request, const Deadline& deadline) {
  return write_folder_tar(
      request.folder, [&](std::string_view piece) { return write_all(request.tar.get(), piece, deadline); },
      Holes::keep);
}

Result<> unpack_folder(const ArchiveRequest& request) {
  const Fd root = BERTH_TRY(open_file(request.folder, O_PATH | O_DIRECTORY));
  FileReader file(request.tar.get());
  const auto tar = BERTH_TRY(images::decompress(file));
  const images::LayerNotes notes = BERTH_TRY(images::unpack_plain_tar(*tar, root.get()));
  // A compressed one has its checksum last.
  BERTH_TRY(tar->drain([](std::string_view /*padding*/) { return Result<>(); }));
  return images::finish_layer(root.get(), notes, {});
}

/// How many bytes the text's first character has, or zero if it is not UTF-8.
size_t first_character(std::string_view text) {
  const auto byte = [text](size_t at) { return at < text.size() ? static_cast<uint8_t>(text[at]) : 0; };
  const int lead = byte(0);
  if (lead < 0xC2 || lead > 0xF4) return lead < 0x80 ? 1 : 0;
  // The second byte rules out the overlong forms, the surrogates, and what lies beyond U+10FFFF.
  const int lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const int highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  for (size_t at = 2; at < size; ++at) {
    if ((byte(at) & 0xC0) != 0x80) return 0;
  }
  return byte(1) >= lowest && byte(1) <= highest ? size : 0;
}

/// Fit for a table's cell and for JSON, whatever bytes it had.
std::string as_one_line(std::string_view message) {
  constexpr size_t longest_line = 200;
  std::string line;
  for (std::string_view rest = trim(message); !rest.empty();) {
    const size_t size = first_character(rest);
    const std::string shown = size > 0 ? printable(rest.substr(0, size)) : "\\x" + hex(rest.substr(0, 1));
    if (line.size() + shown.size() > longest_line) return line + "...";
    line += shown;
    rest.remove_prefix(std::max<size_t>(size, 1));
  }
  return line;
}

}  // namespace

NamedCall host_services(const Manifest& manifest, const ServiceProviders& providers) {
  ServiceTable table;
  table.add(services::log, [name = manifest.name](const LogRequest& request) {
    log::write(request.level, cat("backend ", name, ": ", request.message));
    return Result<>();
  });
  table.add(services::changed, [changed = providers.changed](const ChangedRequest& request) {
    changed(request.id);
    return Result<>();
  });
  table.add(services::message, [tell = providers.message](const MessageRequest& request) {
    tell({request.id, as_one_line(request.message)});
    return Result<>();
  });
  table.add(services::archive_pack, pack_folder);
  table.add(services::archive_unpack, unpack_folder);
  if (keeper::Keepers* keepers = providers.keepers) {
    table.add(services::keeper_claim, [keepers](const InstanceRef& ref) { return keepers->claim(ref.id); });
    table.add(services::keeper_spawn, std::bind_front(&keeper::Keepers::spawn, keepers));
    table.add(services::keeper_fail, [keepers](const FailRequest& request) { return keepers->fail_start(request); });
    table.add(services::keeper_stop, std::bind_front(&keeper::Keepers::stop, keepers));
    table.add(services::keeper_attach, std::bind_front(&keeper::Keepers::attach, keepers));
    table.add(services::keeper_process, std::bind_front(&keeper::Keepers::process, keepers));
    table.add(services::keeper_exec, std::bind_front(&keeper::Keepers::exec, keepers));
    table.add(services::keeper_list, [keepers](const ListRequest& request) { return keepers->list(request.ids); });
    table.add(services::keeper_destroy, [keepers](const InstanceRef& ref, const Deadline& deadline) {
      return keepers->destroy(ref.id, deadline);
    });
  }
  if (images::Images* images = providers.images) {
    table.add(services::image_layers, [images](const ImageRef& ref) { return images->layers(ref.digest); });
    table.add(services::image_blobs, [images](const ImageRef& ref) { return images->blobs(ref.digest); });
    table.add(services::image_tar, std::bind_front(&images::Images::write_layer, images));
    table.add(services::image_copy,
              [images](const CopyImageRequest& it) { return images->copy(it.digest, it.folder); });
  }
  if (network::Network* network = providers.network) {
    table.add(services::network_tap, [network](const TapRequest& it) { return network->tap(it); });
    table.add(services::network_wire,
              [network](const WireRequest& it) { return network->wire(it.id, it.network_namespace.get()); });
  }

  return [table = std::move(table), listed = manifest.services](const std::string& name, const Json& request,
                                                                const Deadline& deadline) -> Result<Json> {
    const std::string_view group = cut(name, '.').first;
    if (name != services::log.name && !contains(listed, group)) {
      return fail(Status::unsupported, "to call ", printable(name), ", list ", quote(group),
                  " in the manifest's services");
    }
    const auto found = table.services.find(name);
    if (found == table.services.end()) return fail(Status::unsupported, "this host does not offer ", printable(name));
    return found->second(request, deadline);
  };
}

}  // namespace berth::backends
