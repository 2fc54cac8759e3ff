// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <list>
#include <mutex>
#include <thread>

#include "core/engine/client.hpp"
#include "core/model/record_kinds.hpp"
#include "core/trust/trust.hpp"
#include "internal/fields.hpp"

namespace berth::engine {

struct Token : Caller {
  std::string id;
  std::string name;
  int64_t created_ms = 0;
  int64_t expires_ms = 0;  ///< Zero is never.

  void fields(auto& field) {
    BERTH_FIELDS(field.always, id, name);
    Caller::fields(field);
    field.always("created_ms", created_ms);
    field.optional("expires_ms", expires_ms);
  }
};

struct TokenRequest : Token {
  int64_t lifetime_ms = 0;  ///< In place of `expires_ms`.

  void fields(auto& field) {
    Token::fields(field);
    field.optional("lifetime_ms", lifetime_ms);
  }
};

/// Bearer tokens, of which only hashes are kept. Any thread.
class Tokens {
 public:
  Tokens(store::Store& store, trust::Trust& trust) : store_(store), trust_(trust) {}
  Result<> load();

  /// Returns the secret, this once. `token` gets its id and time.
  Result<std::string> create(TokenRequest& token);
  std::vector<Token> list();
  Result<> remove(const std::string& id_or_name);
  std::optional<Caller> recognise(std::string_view secret);
  /// While the result is held, the socket is shut down as soon as the caller's token is removed or expires.
  [[nodiscard]] std::shared_ptr<void> guard(const Caller& caller, int socket);

 private:
  /// Drops those that came back with an older store, and have turned out to be removed. It needs the mutex.
  void forget_removed();

  struct Stored : Token {
    static constexpr std::string_view kind = record_kinds::token;
    std::string hash;

    void fields(auto& field) {
      Token::fields(field);
      field.required("hash", hash);
    }
  };

  struct Session {
    std::string token;
    int socket;
    std::thread::id thread;
  };

  [[nodiscard]] bool is_valid(const Token& token) const;
  /// Needs the mutex. It spares the calling thread's own, so that a token that removes itself gets its answer.
  void end_lapsed_sessions();

  store::Store& store_;
  trust::Trust& trust_;
  std::mutex mutex_;
  std::map<std::string, Stored> by_hash_;
  std::list<Session> sessions_;
  std::jthread expiry_;  ///< From the first session of a token that expires.
};

}  // namespace berth::engine
