// SPDX-License-Identifier: Apache-2.0
#include "support/http.hpp"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/optional.hpp>

#include "support/text.hpp"
#include "support/url.hpp"

namespace berth {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;
using beast::error_code;

constexpr uint32_t max_head_bytes = 64 << 10;
constexpr std::string_view cause_extension = ";berth-error=";

/// Pulls bytes from the connection through Beast's parser. Whatever follows the message is left unread.
template <bool is_request>
class Incoming final : public HttpMessage, http::basic_parser<is_request> {
 public:
  explicit Incoming(Connection& connection) : connection_(connection) {
    this->header_limit(max_head_bytes);
    this->body_limit(boost::none);
  }

  static Result<std::unique_ptr<HttpMessage>> receive(Connection& connection) {
    auto message = std::make_unique<Incoming>(connection);
    while (!message->is_header_done()) BERTH_TRY(message->advance(4 << 10));
    return message;
  }

  Result<size_t> read(std::span<char> buffer) override {
    room_ = buffer;
    while (!this->is_done() && room_.size() == buffer.size()) BERTH_TRY(advance(buffer.size()));
    return buffer.size() - std::exchange(room_, {}).size();
  }

  [[nodiscard]] bool reusable() const override { return this->is_done() && this->keep_alive(); }

 private:
  Result<> advance(size_t read_size) {
    error_code error = http::error::need_more;
    if (begin_ < end_) begin_ += this->put(boost::asio::buffer(input_.data() + begin_, end_ - begin_), error);
    if (error == http::error::need_more) {
      error = {};
      if (BERTH_TRY(refill(read_size)) == 0) {
        if (this->got_some()) this->put_eof(error);
        if (error || !this->got_some())
          return fail(Status::unavailable, cause_.empty() ? "the connection was closed" : cause_);
      }
    }
    if (error) return invalid("malformed HTTP: ", error.message());
    if (this->is_done()) connection_.unread({input_.data() + begin_, end_ - begin_});
    return {};
  }

  Result<size_t> refill(size_t read_size) {
    std::memmove(input_.data(), input_.data() + begin_, end_ - begin_);
    end_ -= std::exchange(begin_, 0);
    if (end_ > max_head_bytes) return invalid("malformed HTTP: a line is too long");
    if (input_.size() < end_ + read_size) input_.resize(end_ + read_size);
    const size_t count = BERTH_TRY(connection_.read(std::span(input_).subspan(end_)));
    end_ += count;
    return count;
  }

  size_t deliver(beast::string_view data) {
    const size_t count = std::min(data.size(), room_.size());
    std::memcpy(room_.data(), data.data(), count);
    room_ = room_.subspan(count);
    return count;
  }

  void on_request_impl(http::verb /*verb*/, beast::string_view verb, beast::string_view path, int /*version*/,
                       error_code& /*error*/) override {
    method = verb;
    target = path;
  }
  void on_response_impl(int code, beast::string_view /*reason*/, int /*version*/, error_code& /*error*/) override {
    status = code;
  }
  void on_field_impl(http::field /*field*/, beast::string_view name, beast::string_view value,
                     error_code& /*error*/) override {
    std::string& joined = headers[lower(name)];
    joined.append(joined.empty() ? "" : ", ").append(value);
  }
  size_t on_body_impl(beast::string_view data, error_code& /*error*/) override { return deliver(data); }
  size_t on_chunk_body_impl(uint64_t /*left*/, beast::string_view data, error_code& /*error*/) override {
    return deliver(data);
  }
  void on_header_impl(error_code& /*error*/) override {}
  void on_body_init_impl(const boost::optional<uint64_t>& /*length*/, error_code& /*error*/) override {}
  void on_chunk_header_impl(uint64_t /*size*/, beast::string_view extensions, error_code& /*error*/) override {
    const std::string_view text = extensions;
    cause_ = text.starts_with(cause_extension) ? printable(percent_decode(text.substr(cause_extension.size()))) : "";
  }
  void on_finish_impl(error_code& /*error*/) override {}

  Connection& connection_;
  std::string cause_;
  std::string input_;
  size_t begin_ = 0;
  size_t end_ = 0;
  std::span<char> room_;
};

std::string with_headers(std::string head, const Headers& headers) {
  // Values can come from a peer, such as a registry's token; a line break in one must not start a header.
  for (const auto& [name, value] : headers) head += cat(name, ": ", printable(value), "\r\n");
  return head + "\r\n";
}

}  // namespace

Result<std::unique_ptr<HttpMessage>> HttpMessage::receive_request(Connection& connection) {
  return Incoming<true>::receive(connection);
}

Result<std::unique_ptr<HttpMessage>> HttpMessage::receive_response(Connection& connection) {
  return Incoming<false>::receive(connection);
}

std::string_view HttpMessage::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found != headers.end() ? found->second : std::string_view();
}

std::string request_head(std::string_view method, std::string_view target, const Headers& headers) {
  return with_headers(cat(method, ' ', target, " HTTP/1.1\r\n"), headers);
}

std::string response_head(int status, const Headers& headers) {
  const std::string_view reason = http::obsolete_reason(static_cast<http::status>(status));
  return with_headers(cat("HTTP/1.1 ", status, ' ', reason, "\r\n"), headers);
}

std::string http_break_off(std::string_view cause) {
  constexpr size_t longest = 1000;  // Go's client takes a line of 4 KiB.
  return cat('1', cause_extension, percent_encode(cause.substr(0, longest)), "\r\n");
}

std::string http_chunk(std::string_view data) {
  std::array<char, 16> size{};
  const char* end = std::to_chars(size.begin(), size.end(), data.size(), 16).ptr;
  return cat(std::string_view(size.data(), end), "\r\n", data, "\r\n");
}

}  // namespace berth
