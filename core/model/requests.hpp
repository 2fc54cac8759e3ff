// Bodies of API requests that are not a spec.
#pragma once

#include <berth/start.hpp>

#include "core/model/image_name.hpp"
#include "core/model/trust_config.hpp"

namespace berth {

/// The work that an image is wanted for, as far as that decides its backend.
struct ImageUse {
  std::string backend;
  std::optional<Isolation> isolation;

  void fields(auto& field) {
    field.optional("backend", backend);
    field.optional("isolation", isolation);
  }
};

struct PullRequest {
  std::string name;
  CredentialMap credentials;
  std::optional<ImageUse> use;

  void fields(auto& field) {
    field.required("name", name);
    field.optional("credentials", credentials);
    field.optional("for", use);
  }
};

struct SignRequest {
  std::string name;
  std::optional<ImageSignature> signature;

  void fields(auto& field) {
    field.required("name", name);
    field.optional("signature", signature);
  }
};

struct RevocationRequest {
  std::string subject;
  void fields(auto& field) { field.required("subject", subject); }
};

struct RestartRequest {
  std::string project;
  std::string workload;
  std::optional<int> replica;

  void fields(auto& field) {
    field.optional("project", project);
    field.required("workload", workload);
    field.optional("replica", replica);
  }
};

struct ServiceExec {
  Strings argv;
  StringMap env;
  std::string user;
  std::string working_dir;
  bool open_stdin = false;
  std::string stdin_b64;
  std::optional<TerminalSize> tty;

  void fields(auto& field) {
    field.required("argv", argv);
    field.optional("env", env);
    field.optional("user", user);
    field.optional("working_dir", working_dir);
    field.optional("stdin", open_stdin);
    field.optional("stdin_b64", stdin_b64);
    field.optional("tty", tty);
  }
};

struct AbortRequest {
  std::string signal;
  void fields(auto& field) { field.optional("signal", signal); }
};

}  // namespace berth
