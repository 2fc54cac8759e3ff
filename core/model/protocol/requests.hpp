// SPDX-License-Identifier: Apache-2.0
// Bodies of API requests that are not a spec.
#pragma once

#include "core/model/settings/trust_config.hpp"
#include "core/model/syntax/image_name.hpp"

namespace berth {

/// The work that an image is wanted for, as far as that decides its backend.
struct ImageUse {
  std::string backend;
  std::optional<Isolation> isolation;

  void fields(auto& field) { BERTH_FIELDS(field.optional, backend, isolation); }
};

struct PullRequest {
  std::string name;
  CredentialMap credentials;
  std::optional<ImageUse> use;
  std::string platform;

  void fields(auto& field) {
    field.required("name", name);
    field.optional("credentials", credentials);
    field.optional("for", use);
    field.optional("platform", platform);
  }
};

struct PushRequest {
  std::string name;
  CredentialMap credentials;

  void fields(auto& field) {
    field.required("name", name);
    field.optional("credentials", credentials);
  }
};

struct TagRequest {
  std::string image;
  std::string name;

  void fields(auto& field) { BERTH_FIELDS(field.required, image, name); }
};

struct LoginRequest {
  std::string registry;
  Credentials credentials;

  void fields(auto& field) { BERTH_FIELDS(field.required, registry, credentials); }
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
    BERTH_FIELDS(field.optional, env, user, working_dir);
    field.optional("stdin", open_stdin);
    BERTH_FIELDS(field.optional, stdin_b64, tty);
  }
};

struct AbortRequest {
  std::string signal;
  void fields(auto& field) { field.optional("signal", signal); }
};

/// An exec's output is here only if it was not streamed.
struct ExecOutcome {
  std::optional<std::string> stdout_b64;
  std::optional<std::string> stderr_b64;
  std::optional<int> exit_code;

  void fields(auto& field) {
    BERTH_FIELDS(field.optional, stdout_b64, stderr_b64);
    field.always("exit_code", exit_code);
  }
};

struct DownRequest {
  std::optional<Strings> volumes;  ///< The full names of the file's that are not external.
  void fields(auto& field) { field.optional("volumes", volumes); }
};

struct NodeChange {
  std::optional<Tier> tier;
  std::optional<bool> draining;

  void fields(auto& field) { BERTH_FIELDS(field.optional, tier, draining); }
};

}  // namespace berth
