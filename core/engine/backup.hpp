// SPDX-License-Identifier: Apache-2.0
// A daemon's backup is a tar of blobs/HEX, audit/SEGMENT, identity.pem, store.key, records.jsonl, and last backup.json.
// That has the format's version, the kind of daemon, and the schema and the digest of the records, which are as the
// store had them. Without a schema they are of schema 1, and without a kind a controller's. A backup whose store.key is
// kept elsewhere has identity.pem encrypted with it.
#pragma once

#include "core/model/settings/node_config.hpp"
#include "core/store/migrations.hpp"
#include "core/trust/keys.hpp"

namespace berth::engine {

enum class DaemonKind { node, controller };
constexpr std::array<std::string_view, 2> names(DaemonKind /*tag*/) { return {"node", "controller"}; }

struct BackupRequest {
  std::string file;
  std::string key_file;      ///< Where the store's key is, if not in the backup.
  bool keep_tokens = false;  ///< A restore then suspends none.
};

/// The file appears whole or not at all. Returns what to tell the operator.
Result<std::string> write_backup(const BackupRequest& request, DaemonKind kind, const store::Snapshot& snapshot,
                                 const DaemonConfig& config);

struct Restored {
  store::Changes records;  ///< To be committed to an empty store. They are plain, and have the newest schema.
  trust::Identity maker;
  Strings suspended_tokens;
};

/// Verifies it, and puts its images and its audit archive in the data folder. Its store key becomes the daemon's,
/// unless that has one.
Result<Restored> unpack_backup(const BackupRequest& request, DaemonKind kind, const DaemonConfig& config);

}  // namespace berth::engine
