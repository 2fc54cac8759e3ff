// SPDX-License-Identifier: Apache-2.0
#include "core/build/fetch.hpp"

#include "core/images/layer.hpp"
#include "core/images/registry_transport.hpp"
#include "core/store/disk.hpp"
#include "internal/base64.hpp"
#include "support/text.hpp"

namespace berth::build {
namespace {

/// A password in the URL goes to that host alone.
Result<std::unique_ptr<HttpMessage>> open_url(images::RegistryTransport& transport, std::string text, bool head_only) {
  constexpr int most_redirects = 10;
  images::RegistryRequest request{.head_only = head_only};
  const size_t start = text.find("://") + 3;
  if (const size_t at = text.substr(start, text.find('/', start) - start).rfind('@'); at != std::string::npos) {
    request.headers["Authorization"] = "Basic " + base64_encode(percent_decode(text.substr(start, at)));
    text.erase(start, at + 1);
  }
  request.url = BERTH_TRY(Url::parse(text));
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    auto response = BERTH_TRY(transport.send(request, {}));
    if (response->status == 200) return response;
    if (response->status / 100 != 3 || response->header("location").empty())
      return fail(Status::failed, "the server answered HTTP ", response->status);
    const Url next = BERTH_TRY(request.url.follow(response->header("location")));
    if (next.origin() != request.url.origin()) request.headers.clear();
    request.url = next;
  }
  return fail(Status::failed, "the server redirected it more than ", most_redirects, " times");
}

std::string name_in_url(std::string_view url) {
  const std::string_view place = url.substr(0, url.find_first_of("?#")).substr(url.find("://") + 3);
  std::string path = percent_decode(cut(place, '/').second.value_or(""));
  while (path.ends_with('/')) path.pop_back();
  const std::string name = base_name(path);
  return name.empty() || name == "." || name == ".." || contains(name, '\0') ? "__unnamed__" : name;
}

}  // namespace

std::string version_at(const std::string& url, const Deadline& deadline) {
  images::RegistryTransport transport(deadline);
  const auto response = open_url(transport, url, true);
  return response && (*response)->header("etag").starts_with('"') ? std::string((*response)->header("etag")) : "";
}

Result<Selection> download(const std::string& url, const std::string& checksum, ScratchFolder& scratch,
                           int64_t most_bytes, const Deadline& deadline) {
  images::RegistryTransport transport(deadline);
  const auto response = BERTH_TRY(open_url(transport, url, false));
  FileEntry entry{{S_IFREG | 0600}};
  entry.file = BERTH_TRY(scratch.new_path());
  const Fd file = BERTH_TRY(open_file(entry.file, O_WRONLY | O_CREAT | O_EXCL));
  store::DiskWatch disk(entry.file);
  Digester digester;
  BERTH_TRY(response->drain([&](std::string_view piece) -> Result<> {
    BERTH_TRY(images::check_layer_size(entry.size += std::ssize(piece), most_bytes));
    BERTH_TRY(disk.before_writing(piece.size()));
    digester.add(piece);
    return write_all(file.get(), piece);
  }));
  entry.digest = digester.finish();
  if (!checksum.empty() && entry.digest != checksum) return invalid("its digest is ", entry.digest, ", not ", checksum);
  std::tm time{};
  if (::strptime(std::string(response->header("last-modified")).c_str(), "%a, %d %b %Y %T GMT", &time) != nullptr)
    entry.attributes.modified.tv_sec = ::timegm(&time);
  return Selection{name_in_url(url), std::move(entry)};
}

}  // namespace berth::build
