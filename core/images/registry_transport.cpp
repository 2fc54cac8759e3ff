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
Result<std::string> more_authorities(const std::string& ca_file) {
  const char* bundle = std::getenv(::X509_get_default_cert_file_env());
  if (bundle == nullptr && !exists(cat(::X509_get_default_cert_dir(), "/ca-certificates.crt")))
    bundle = ::X509_get_default_cert_file();
  const std::string machine = bundle != nullptr ? read_file(bundle).value_or("") : "";
  if (ca_file.empty()) return machine;
  const auto own = read_file(ca_file);
  if (!own) return invalid("cannot read certificates from ", ca_file, ": ", own.error().message);
  return cat(*own, '\n', machine);
}

/// Whether this thread's last handshake was answered in some other protocol. libcurl gives one code for that and for
/// every other failed handshake, so OpenSSL is asked.
thread_local bool answered_without_tls = false;

CURLcode watch_handshakes(CURL* /*easy*/, void* context, void* /*data*/) {
  ::SSL_CTX_set_info_callback(static_cast<SSL_CTX*>(context), [](const SSL* /*tls*/, int event, int /*result*/) {
    if (event == SSL_CB_CONNECT_EXIT)
      answered_without_tls = ERR_GET_REASON(::ERR_peek_error()) == SSL_R_WRONG_VERSION_NUMBER;
  });
  return CURLE_OK;
}

}  // namespace

/// One request. libcurl works only while the reader waits, so a slow reader holds back the server.
class RegistryTransport::Transfer final : public HttpMessage {
 public:
  Transfer(RegistryTransport& owner, std::string authority) : owner_(owner), authority_(std::move(authority)) {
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

  Result<> begin(const Url& url, const Headers& sent, const std::string& form) {
    // Values can come from a peer, as a token does; a line break in one must not start a header.
    for (const auto& [name, value] : sent)
      sent_headers_ = BERTH_CURL(slist_append)(sent_headers_, cat(name, ": ", printable(value)).c_str());
    set(CURLOPT_URL, cat(url.origin(), url.target).c_str());
    set(CURLOPT_PATH_AS_IS, 1L);
    set(CURLOPT_PROXY, "");  // Whatever the environment says.
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, long{registry_timeout.count()});
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_USERAGENT, "berth/" BERTH_VERSION);
    set(CURLOPT_HTTPHEADER, sent_headers_);
    if (!form.empty()) set(CURLOPT_COPYPOSTFIELDS, form.c_str());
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

  Result<> set_trust() {
    std::string more = BERTH_TRY(more_authorities(owner_.ca_file_));
    curl_blob blob{more.data(), more.size(), CURL_BLOB_COPY};
    const char* folder = std::getenv(::X509_get_default_cert_dir_env());
    set(CURLOPT_SSLVERSION, long{CURL_SSLVERSION_TLSv1_2});
    set(CURLOPT_CAPATH, folder != nullptr ? folder : ::X509_get_default_cert_dir());
    set(CURLOPT_CAINFO, nullptr);
    set(CURLOPT_SSL_CTX_FUNCTION, &watch_handshakes);
    answered_without_tls = false;
    if (!more.empty()) set(CURLOPT_CAINFO_BLOB, &blob);
    return {};
  }

  static size_t take_head_line(char* data, size_t /*one*/, size_t size, void* context) {
    Transfer& self = *static_cast<Transfer*>(context);
    const std::string_view line = trim({data, size});
    if (line.empty()) {
      long code = 0;
      BERTH_CURL(easy_getinfo)(self.easy_, CURLINFO_RESPONSE_CODE, &code);
      self.status = static_cast<int>(code);
      self.has_head_ = code >= 200;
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

  [[nodiscard]] Error failure() const {
    const CURLcode code = *outcome_;
    const std::string why = printable(detail_[0] != '\0' ? detail_.data() : BERTH_CURL(easy_strerror)(code));
    switch (code) {
      case CURLE_PEER_FAILED_VERIFICATION:
        return invalid("the certificate of ", authority_, " is not trusted: ", why,
                       "; name its authority as ca under images.registries");
      case CURLE_SSL_CACERT_BADFILE: return invalid("cannot read certificates from ", owner_.ca_file_, ": ", why);
      case CURLE_SSL_CONNECT_ERROR:
        if (answered_without_tls) return fail(Status::unsupported, authority_, " does not speak TLS").because(not_tls);
        return fail(Status::unavailable, "the TLS handshake with ", authority_, " failed: ", why);
      case CURLE_COULDNT_CONNECT: {
        long cause = 0;
        BERTH_CURL(easy_getinfo)(easy_, CURLINFO_OS_ERRNO, &cause);
        return fail(Status::unavailable, "cannot connect to ", authority_, ": ",
                    cause != 0 ? std::strerror(static_cast<int>(cause)) : why);
      }
      case CURLE_OPERATION_TIMEDOUT: return fail(Status::timed_out, authority_, ": timed out");
      default: return fail(Status::unavailable, authority_, ": ", why);
    }
  }

  RegistryTransport& owner_;
  const std::string authority_;
  std::shared_ptr<void> multi_;
  CURL* easy_ = BERTH_CURL(easy_init)();
  curl_slist* sent_headers_ = nullptr;
  CURLcode setup_ = CURLE_OK;
  std::optional<CURLcode> outcome_;
  std::array<char, CURL_ERROR_SIZE> detail_{};
  bool has_head_ = false;
  std::string body_;  ///< What has come, of which the reader has had `taken_` bytes.
  size_t taken_ = 0;
};

Result<std::unique_ptr<HttpMessage>> RegistryTransport::send(const Url& url, const Headers& headers,
                                                             const std::string& form) {
  BERTH_TRY(libcurl());
  auto transfer = std::make_unique<Transfer>(*this, url.authority);
  BERTH_TRY(transfer->begin(url, headers, form));
  return transfer;
}

}  // namespace berth::images
