// SPDX-License-Identifier: Apache-2.0
#include "core/rpc/image_transfer.hpp"

#include <mutex>

#include "core/base/digest.hpp"
#include "core/model/protocol/frames.hpp"
#include "core/model/syntax/image_name.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::rpc {
namespace {

/// Holds the connection until it has read its blob to the end.
class BlobReader : public Reader {
 public:
  BlobReader(Connection& connection, std::mutex& turn) : connection_(connection), turn_(turn) {}
  BlobReader(const BlobReader&) = delete;
  BlobReader& operator=(const BlobReader&) = delete;
  ~BlobReader() override {
    while (turn_.owns_lock() && next_piece()) continue;
  }

  Result<size_t> read(std::span<char> buffer) override {
    if (offset_ == piece_.size() && turn_.owns_lock()) BERTH_TRY(next_piece());
    const size_t count = piece_.copy(buffer.data(), buffer.size(), offset_);
    offset_ += count;
    return count;
  }

 private:
  Result<> next_piece() {
    auto frame = read_frame(connection_);
    const bool good = frame && *frame && (*frame)->channel == Channel::output;
    piece_ = good ? std::move((*frame)->data) : "";
    offset_ = 0;
    if (piece_.empty()) turn_.unlock();
    if (good) return {};
    return frame ? fail(Status::unavailable, *frame ? printable((*frame)->data) : "the controller has gone")
                 : frame.error();
  }

  Connection& connection_;
  std::unique_lock<std::mutex> turn_;
  std::string piece_;
  size_t offset_ = 0;
};

class ConnectionSource : public images::ImageSource {
 public:
  ConnectionSource(Connection& connection, std::string digest) : connection_(connection), digest_(std::move(digest)) {}

  Result<std::string> root() override {
    std::string text = BERTH_TRY(BERTH_TRY(open_blob({.digest = digest_}))->rest(images::max_document_bytes));
    BERTH_TRY(expect_digest(digest_of(text), digest_).within("the manifest"));
    return text;
  }

  Result<std::unique_ptr<Reader>> open_blob(const images::Descriptor& blob) override {
    auto reader = std::make_unique<BlobReader>(connection_, turn_);
    BERTH_TRY(connection_.write(encode_frame(Channel::input, blob.digest)));
    return reader;
  }

 private:
  Connection& connection_;
  std::string digest_;
  std::mutex turn_;
};

Result<Fd> open_blob_of(const images::Content& content, const std::string& image, const std::string& blob) {
  if (!contains(BERTH_TRY(content.load(image)).blob_digests(), blob))
    return fail(Status::not_found, "the image has no such blob");
  auto file = open_file(content.blob_path(blob), O_RDONLY);
  if (!file) return fail(Status::failed, file.error().message, "; pull or import the image again on the controller");
  return file;
}

}  // namespace

Result<> send_blob(Connection& connection, const images::Content& content, const std::string& image_digest,
                   const std::string& blob_digest) {
  const auto file = open_blob_of(content, image_digest, blob_digest);
  if (!file) return connection.write(encode_frame(Channel::errors, file.error().message));
  BERTH_TRY(FileReader(file->get()).drain([&connection](std::string_view piece) {
    return piece.empty() ? Result<>() : connection.write(encode_frame(Channel::output, piece));
  }));
  return connection.write(encode_frame(Channel::output, {}));
}

Result<std::unique_ptr<images::ImageSource>> source_over(Connection& connection, const std::string& digest) {
  if (!is_digest(digest)) return invalid(quote(digest), " is not a digest");
  return std::make_unique<ConnectionSource>(connection, digest);
}

Result<> fetch_content(Connection& connection, const images::Content& content, const std::string& digest) {
  const auto source = BERTH_TRY(source_over(connection, digest));
  return content.add(BERTH_TRY(images::resolve_image(*source)), *source, {});
}

}  // namespace berth::rpc
