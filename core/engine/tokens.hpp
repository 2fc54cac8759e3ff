#pragma once

#include <mutex>

#include "core/engine/client.hpp"
#include "core/model/record_kinds.hpp"
#include "core/trust/trust.hpp"
#include "internal/fields.hpp"

namespace berth::engine {

struct Token : Caller {
  std::string id;
  std::string name;
  int64_t created_ms = 0;

  void fields(auto& field) {
    BERTH_FIELDS(field.always, id, name);
    Caller::fields(field);
    field.always("created_ms", created_ms);
  }
};

/// Bearer tokens, of which only hashes are kept. Any thread.
class Tokens {
 public:
  Tokens(store::Store& store, trust::Trust& trust) : store_(store), trust_(trust) {}
  Result<> load();

  /// Returns the secret, this once. `token` gets its id and time.
  Result<std::string> create(Token& token);
  std::vector<Token> list();
  Result<> remove(const std::string& id_or_name);
  std::optional<Caller> recognise(std::string_view secret);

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

  store::Store& store_;
  trust::Trust& trust_;
  std::mutex mutex_;
  std::map<std::string, Stored> by_hash_;
};

}  // namespace berth::engine
