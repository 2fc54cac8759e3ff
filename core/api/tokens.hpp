#pragma once

#include <mutex>

#include "core/store/store.hpp"

namespace berth {

enum class Scope { admin, project, read_only };
constexpr std::array<std::string_view, 3> names(Scope /*tag*/) { return {"admin", "project", "read-only"}; }

struct Caller {
  Scope scope = Scope::admin;
  std::string project;

  void fields(auto& field) {
    field.required("scope", scope);
    field.always("project", project);
  }
};

/// What a route asks of its caller. A project's token is always confined to its project.
enum class Access {
  open,       ///< No token.
  read,       ///< Any token.
  read_node,  ///< It shows every project, so not a project's token.
  write,      ///< Not a read-only token.
  admin,
};
bool permits(const Caller& caller, Access access);

struct Token : Caller {
  std::string id;
  std::string name;
  int64_t created_ms = 0;

  void fields(auto& field) {
    field.always("id", id);
    field.always("name", name);
    Caller::fields(field);
    field.always("created_ms", created_ms);
  }
};

/// Bearer tokens, of which only hashes are kept. Any thread.
class Tokens {
 public:
  explicit Tokens(Store& store) : store_(store) {}
  Result<> load();

  /// Returns the secret, this once. `token` gets its id and time.
  Result<std::string> create(Token& token);
  std::vector<Token> list();
  Result<> remove(const std::string& id_or_name);
  std::optional<Caller> recognise(std::string_view secret);

 private:
  struct Stored : Token {
    static constexpr std::string_view kind = "token";
    std::string hash;

    void fields(auto& field) {
      Token::fields(field);
      field.required("hash", hash);
    }
  };

  Store& store_;
  std::mutex mutex_;
  std::map<std::string, Stored> by_hash_;
};

}  // namespace berth
