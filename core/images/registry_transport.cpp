// SPDX-License-Identifier: Apache-2.0
#include "core/images/registry_transport.hpp"

#include <curl/curl.h>
#include <dlfcn.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::images {
namespace {

/// libcurl brings 30 libraries, which cost a process 2.4 MiB of PSS and 4 ms. So it is loaded at the first pull, and
/// the many programs that link this folder and never pull do not pay.
Result<void*> libcurl() {
  static const auto loaded = []() -> Result<void*> {
    // OpenSSL's exit handler would race with threads that are still running.
    ::OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr);
    void* library = ::dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) return fail(Status::failed, "cannot load libcurl: ", ::dlerror());
    const auto init = reinterpret_cast<decltype(&::curl_global_init)>(::dlsym(library, "curl_global_init"));
    if (init(CURL_GLOBAL_DEFAULT) != CURLE_OK) return fail(Status::failed, "cannot set up libcurl");
    return library;
  }();
  return loaded;
}

/// The function curl_NAME, once libcurl() has succeeded.
#define BERTH_CURL(name) reinterpret_cast<decltype(&::curl_##name)>(::dlsym(*libcurl(), "curl_" #name))

/// The authorities to trust beyond the machine's hashed folder, in PEM. That folder is read as needed; parsing the
/// machine's bundle takes tens of milliseconds, so it is a last resort.
Result<std::string> more_authorities(const std::vector<std::string>& ca_files) {
  const char* bundle = std::getenv(::X509_get_default_cert_file_env());
  if (bundle == nullptr && !exists(cat(::X509_get_default_cert_dir(), "/ca-certificates.crt")))
    bundle = ::X509_get_default_cert_file();
  std::string authorities = bundle != nullptr ? read_file(bundle).value_or("") : "";
  for (const std::string& file : ca_files) {
    const auto own = read_file(file);
    if (!own) return invalid("cannot read certificates from ", file, ": ", own.error().message);
    authorities += cat('\n', *own);
  }
  return authorities;
}

/// What went wrong with this thread's last handshake. libcurl gives one code for every cause, so OpenSSL is asked.
enum class HandshakeFault { unknown, other_protocol, refused };
thread_local HandshakeFault handshake_fault = HandshakeFault::unknown;

CURLcode watch_handshakes(CURL* /*easy*/, void* context, void* /*data*/) {
  ::SSL_CTX_set_info_callback(static_cast<SSL_CTX*>(context), [](const SSL* /*tls*/, int event, int value) {
    if (event == SSL_CB_READ_ALERT && value >> 8 == SSL3_AL_FATAL && (value & 0xFF) != SSL_AD_INTERNAL_ERROR)
      handshake_fault = HandshakeFault::refused;
    // "HTTP/" has both a wrong version and a wrong length for a record, and OpenSSL 3.2 checks the length first.
    const int reason = ERR_GET_REASON(::ERR_peek_error());
    if (event == SSL_CB_CONNECT_EXIT &&
        (reason == SSL_R_WRONG_VERSION_NUMBER || reason == SSL_R_PACKET_LENGTH_TOO_LONG))
      handshake_fault = HandshakeFault::other_protocol;
  });
  return CURLE_OK;
}

}  // namespace

/// One request. libcurl works only while the reader waits, so a slow reader holds back the server.
class RegistryTransport::Transfer final : public HttpMessage {
 public:
  Transfer(RegistryTransport& owner, const Url& url, RegistryTls tls)
      : owner_(owner), authority_(url.authority), proxy_(owner.proxies_.proxy_for(url)), tls_(std::move(tls)) {
    const std::lock_guard lock(owner_.mutex_);
    if (owner_.idle_.empty()) owner_.idle_.emplace_back(BERTH_CURL(multi_init)(), BERTH_CURL(multi_cleanup));
    multi_ = std::move(owner_.idle_.back());
    owner_.idle_.pop_back();
  }

  ~Transfer() override {
    BERTH_CURL(multi_remove_handle)(multi_.get(), easy_);
    BERTH_CURL(easy_cleanup)(easy_);
    BERTH_CURL(slist_free_all)(sent_headers_);
    const std::lock_guard lock(owner_.mutex_);
    owner_.idle_.push_back(std::move(multi_));
  }

  Result<> begin(const RegistryRequest& request) {
    const Url& url = request.url;
    handshake_fault = HandshakeFault::unknown;
    // Values can come from a peer, as a token does; a line break in one must not start a header.
    for (const auto& [name, value] : request.headers)
      sent_headers_ = BERTH_CURL(slist_append)(sent_headers_, cat(name, ": ", printable(value)).c_str());
    set(CURLOPT_URL, cat(url.origin(), url.target).c_str());
    set(CURLOPT_PATH_AS_IS, 1L);
    set_proxy();
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, long{registry_timeout.count()});
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_USERAGENT, "berth/" BERTH_VERSION);
    set(CURLOPT_HTTPHEADER, sent_headers_);
    if (request.head_only) set(CURLOPT_NOBODY, 1L);
    if (!request.form.empty()) set(CURLOPT_COPYPOSTFIELDS, request.form.c_str());
    if (request.upload) set_upload(*request.upload);
    set(CURLOPT_BUFFERSIZE, 256L << 10);
    set(CURLOPT_ERRORBUFFER, detail_.data());
    set(CURLOPT_HEADERFUNCTION, &take_head_line);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &take_body);
    set(CURLOPT_WRITEDATA, this);
    if (url.secure) BERTH_TRY(set_trust());
    if (setup_ != CURLE_OK || BERTH_CURL(multi_add_handle)(multi_.get(), easy_) != CURLM_OK)
      return fail(Status::failed, "cannot set up a request to ", authority_);
    BERTH_TRY(work_until([this] { return has_head_; }));
    return has_head_ ? Result<>() : failure();
  }

  Result<size_t> read(std::span<char> buffer) override {
    if (taken_ == body_.size()) {
      body_.clear();
      taken_ = 0;
      BERTH_TRY(work_until([this] { return !body_.empty(); }));
      if (body_.empty() && outcome_ != CURLE_OK) return failure();
    }
    const size_t count = body_.copy(buffer.data(), buffer.size(), taken_);
    taken_ += count;
    return count;
  }

  [[nodiscard]] bool reusable() const override { return outcome_ == CURLE_OK; }

 private:
  void set(CURLoption option, auto value) {
    if (setup_ == CURLE_OK) setup_ = BERTH_CURL(easy_setopt)(easy_, option, value);
  }

  // Both options are always set, or libcurl would read the environment by its own rules.
  void set_proxy() {
    set(CURLOPT_PROXY, proxy_.c_str());
    set(CURLOPT_NOPROXY, "");
    if (proxy_.starts_with("http://")) set(CURLOPT_PROXYPORT, 80L);  // Unless the URL has one.
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  }

  void set_upload(const RegistryUpload& upload) {
    upload_ = upload;
    set(CURLOPT_UPLOAD, 1L);
    set(CURLOPT_CUSTOMREQUEST, upload.method.c_str());
    set(CURLOPT_INFILESIZE_LARGE, curl_off_t{upload.size});
    set(CURLOPT_UPLOAD_BUFFERSIZE, 256L << 10);
    set(CURLOPT_READFUNCTION, &give_body);
    set(CURLOPT_READDATA, this);
    set(CURLOPT_SEEKFUNCTION, &rewind_body);
    set(CURLOPT_SEEKDATA, this);
  }

  Result<size_t> read_upload(std::span<char> buffer) {
    if (sent_ == upload_.size) return size_t{0};
    if (upload_.progress) BERTH_TRY(upload_.progress(sent_));
    const size_t count = BERTH_TRY(FileReader(upload_.file, sent_, upload_.size - sent_).read(buffer));
    sent_ += static_cast<int64_t>(count);
    return count;
  }

  static size_t give_body(char* data, size_t /*one*/, size_t size, void* context) {
    Transfer& self = *static_cast<Transfer*>(context);
    const auto count = self.read_upload({data, size});
    if (count) return *count;
    self.upload_failure_ = count.error();
    return CURL_READFUNC_ABORT;
  }

  // For when a connection that was kept open turns out to be dead.
  static int rewind_body(void* context, curl_off_t offset, int /*from_start*/) {
    static_cast<Transfer*>(context)->sent_ = offset;
    return CURL_SEEKFUNC_OK;
  }

  Result<> set_trust() {
    std::string more = BERTH_TRY(more_authorities(tls_.ca_files));
    curl_blob blob{more.data(), more.size(), CURL_BLOB_COPY};
    const char* folder = std::getenv(::X509_get_default_cert_dir_env());
    set(CURLOPT_SSLVERSION, long{CURL_SSLVERSION_TLSv1_2});
    set(CURLOPT_CAPATH, folder != nullptr ? folder : ::X509_get_default_cert_dir());
    set(CURLOPT_CAINFO, nullptr);
    set(CURLOPT_SSL_CTX_FUNCTION, &watch_handshakes);
    if (!more.empty()) set(CURLOPT_CAINFO_BLOB, &blob);
    set(CURLOPT_SSL_VERIFYPEER, tls_.verify ? 1L : 0L);
    set(CURLOPT_SSL_VERIFYHOST, tls_.verify ? 2L : 0L);
    if (tls_.certificate_file.empty()) return {};
    set(CURLOPT_SSLCERT, tls_.certificate_file.c_str());
    set(CURLOPT_SSLKEY, tls_.key_file.c_str());
    set(CURLOPT_KEYPASSWD, "");  // OpenSSL would otherwise ask on the daemon's terminal.
    return {};
  }

  static size_t take_head_line(char* data, size_t /*one*/, size_t size, void* context) {
    Transfer& self = *static_cast<Transfer*>(context);
    const std::string_view line = trim({data, size});
    if (line.empty()) {
      self.status = static_cast<int>(self.info(CURLINFO_RESPONSE_CODE));
      self.has_head_ = self.status >= 200;
    } else if (const auto [name, value] = cut(line, ':'); value) {
      std::string& values = self.headers[lower(name)];
      values += cat(values.empty() ? "" : ", ", trim(*value));
    }
    return size;
  }

  static size_t take_body(char* data, size_t /*one*/, size_t size, void* context) {
    static_cast<Transfer*>(context)->body_.append(data, size);
    return size;
  }

  /// Or until the transfer is over.
  Result<> work_until(const auto& enough) {
    const Deadline& deadline = owner_.deadline_;
    for (Deadline stalled = Deadline::in(registry_timeout); !outcome_;) {
      int count = 0;
      if (BERTH_CURL(multi_perform)(multi_.get(), &count) != CURLM_OK) outcome_ = CURLE_OUT_OF_MEMORY;
      if (const CURLMsg* done = BERTH_CURL(multi_info_read)(multi_.get(), &count)) outcome_ = done->data.result;
      if (outcome_ || enough()) break;
      curl_waitfd cancel{deadline.cancel_fd, CURL_WAIT_POLLIN, 0};
      BERTH_CURL(multi_poll)(multi_.get(), &cancel, cancel.fd >= 0 ? 1 : 0, 1000, &count);
      // Asked again, since libcurl does not pass on a hang-up.
      BERTH_TRY(deadline.pause({}));
      if (count > 0) stalled = Deadline::in(registry_timeout);
      if (stalled.passed()) outcome_ = CURLE_OPERATION_TIMEDOUT;
    }
    return {};
  }

  [[nodiscard]] long info(CURLINFO what) const {
    long value = 0;
    BERTH_CURL(easy_getinfo)(easy_, what, &value);
    return value;
  }

  [[nodiscard]] Error failure() const {
    if (upload_failure_) return *upload_failure_;
    const CURLcode code = *outcome_;
    const std::string why = printable(detail_[0] != '\0' ? detail_.data() : BERTH_CURL(easy_strerror)(code));
    const std::string server = cat(authority_, proxy_.empty() ? "" : " through the proxy ", proxy_name(proxy_));
    const auto unreachable = [&server](std::string_view cause) {
      return fail(Status::unavailable, "cannot connect to ", server, ": ", cause).because(registry_unreachable);
    };
    if (const long answer = info(CURLINFO_HTTP_CONNECTCODE); answer >= 300) {
      const Error refusal = unreachable(cat("the proxy answered HTTP ", answer));
      return answer >= 500 ? refusal : refusal.because(proxy_refused);
    }
    if (!has_head_ && handshake_fault == HandshakeFault::other_protocol)
      return fail(Status::unsupported, server, " does not speak TLS").because(not_tls);
    if (!has_head_ && handshake_fault == HandshakeFault::refused) {
      return invalid(server, " refused the TLS handshake: ", why,
                     "; if it wants a client certificate, see cert and key under images.registries");
    }
    switch (code) {
      case CURLE_PEER_FAILED_VERIFICATION:
        return invalid("the certificate of ", server, " is not trusted: ", why,
                       "; name its authority as ca under images.registries");
      case CURLE_SSL_CACERT_BADFILE: return invalid("cannot read certificates from ", join(tls_.ca_files), ": ", why);
      case CURLE_SSL_CERTPROBLEM: return invalid("cannot use the certificate ", tls_.certificate_file, ": ", why);
      case CURLE_COULDNT_RESOLVE_HOST:
      case CURLE_COULDNT_RESOLVE_PROXY:
        // For a proxy's URL that it cannot read, libcurl's own words would show the password.
        return unreachable(proxy_.empty() ? why : "the name does not resolve, or the proxy's URL is malformed");
      case CURLE_COULDNT_CONNECT: {
        const long cause = info(CURLINFO_OS_ERRNO);
        if (cause != 0) return unreachable(std::strerror(static_cast<int>(cause)));
        return unreachable(proxy_.empty() ? why : BERTH_CURL(easy_strerror)(code));
      }
      case CURLE_OPERATION_TIMEDOUT:
        return fail(Status::timed_out, server, ": timed out").because(registry_unreachable);
      case CURLE_SSL_CONNECT_ERROR:
        return fail(Status::unavailable, "the TLS handshake with ", server, " failed: ", why)
            .because(registry_interrupted);
      case CURLE_URL_MALFORMAT:
      case CURLE_UNSUPPORTED_PROTOCOL:
      case CURLE_WEIRD_SERVER_REPLY: return fail(Status::unavailable, server, ": ", why);
      default: return fail(Status::unavailable, server, ": ", why).because(registry_interrupted);
    }
  }

  RegistryTransport& owner_;
  const std::string authority_;
  const std::string proxy_;
  const RegistryTls tls_;
  std::shared_ptr<void> multi_;
  CURL* easy_ = BERTH_CURL(easy_init)();
  curl_slist* sent_headers_ = nullptr;
  CURLcode setup_ = CURLE_OK;
  std::optional<CURLcode> outcome_;
  std::array<char, CURL_ERROR_SIZE> detail_{};
  RegistryUpload upload_;
  int64_t sent_ = 0;
  std::optional<Error> upload_failure_;
  bool has_head_ = false;
  std::string body_;  ///< What has come, of which the reader has had `taken_` bytes.
  size_t taken_ = 0;
};

Result<std::unique_ptr<HttpMessage>> RegistryTransport::send(const RegistryRequest& request, const RegistryTls& tls) {
  BERTH_TRY(libcurl());
  auto transfer = std::make_unique<Transfer>(*this, request.url, tls);
  BERTH_TRY(transfer->begin(request));
  return transfer;
}

}  // namespace berth::images
