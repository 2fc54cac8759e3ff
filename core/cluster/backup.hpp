// A controller's backup is a tar of blobs/HEX, identity.pem, records.jsonl, and last backup.json, which has the
// format's version and the digest of the records.
#pragma once

#include "core/store/store.hpp"

namespace berth {

/// `records` are all that the store holds. The file appears whole or not at all.
Result<> write_backup(const std::string& file, const Changes& records, const std::string& data_dir);

struct Restored {
  Changes records;  ///< To be committed to an empty store. They have a new epoch.
  std::string key;  ///< Of the controller that made the backup.
};

/// Verifies it, and puts its blobs in the data folder, and its private key too if that has none.
Result<Restored> unpack_backup(const std::string& file, const std::string& data_dir);

}  // namespace berth
