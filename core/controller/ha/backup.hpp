// A controller's backup is a tar of blobs/HEX, identity.pem, records.jsonl, and last backup.json, which has the
// format's version, and the schema and the digest of the records. Without a schema they are of schema 1.
#pragma once

#include "core/store/migrations.hpp"

namespace berth::controller {

/// The records keep their schema. The file appears whole or not at all.
Result<> write_backup(const std::string& file, const store::Snapshot& snapshot, const std::string& data_dir);

struct Restored {
  store::Changes records;  ///< To be committed to an empty store. They have the newest schema, and a new epoch.
  std::string key;         ///< Of the controller that made the backup.
};

/// Verifies it, and puts its blobs in the data folder, and its private key too if that has none.
Result<Restored> unpack_backup(const std::string& file, const std::string& data_dir);

}  // namespace berth::controller
