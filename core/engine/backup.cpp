// SPDX-License-Identifier: Apache-2.0
#include "core/engine/backup.hpp"

#include "core/base/clock.hpp"
#include "core/base/digest.hpp"
#include "core/images/images.hpp"
#include "core/model/cluster.hpp"
#include "core/model/syntax/names.hpp"
#include "core/store/durable_file.hpp"
#include "core/store/encryption.hpp"
#include "core/store/key_file.hpp"
#include "core/trust/audit_archive.hpp"
#include "core/trust/standing.hpp"
#include "internal/tar/tar_reader.hpp"
#include "support/files.hpp"
#include "support/tar_writer.hpp"
#include "support/text.hpp"

namespace berth::engine {
namespace {

// Release 0.1.0 looks only at the format, so that is 1 just for what it can restore.
constexpr int backup_format = 2;
constexpr size_t max_records_bytes = size_t{16} << 30;
constexpr const char* identity_entry = "identity.pem";
constexpr const char* key_entry = "store.key";

using OptionalKey = std::optional<store::StoreKey>;

Result<store::Changes> plain_records(store::Snapshot snapshot, const OptionalKey& key) {
  if (key) snapshot.records = BERTH_TRY(store::decrypt_records(*key, std::move(snapshot.records)));
  return store::migrated_records(snapshot);
}

std::set<std::string> digests_mentioned(const store::Changes& records) {
  constexpr size_t length = 71;
  std::set<std::string> digests;
  for (const auto& [kind, key, value] : records) {
    if (kind == record_kinds::audit || kind == record_kinds::job || kind == record_kinds::revocation) continue;
    for (size_t at = 0; (at = value->find("sha256:", at)) != std::string::npos; ++at)
      digests.insert(value->substr(at, length));
  }
  return digests;
}

/// Every image that a record may need. A node's backend may keep images of its own, which are not among these.
Result<std::vector<images::Image>> images_in(const store::Changes& records, DaemonKind daemon,
                                             const images::Content& content) {
  std::set<std::string> required;
  for (const auto& [kind, key, value] : records) {
    if (kind == images::ImageRecord::kind) required.insert(BERTH_TRY(parse_as<images::ImageRecord>(*value)).digest);
    if (kind != ServiceRecord::kind || daemon == DaemonKind::node) continue;
    const auto service = BERTH_TRY(parse_as<ServiceRecord>(*value));
    required.insert({service.current.image.digest, service.previous.value_or(service.current).image.digest});
  }
  std::vector<images::Image> found;
  for (const std::string& digest : digests_mentioned(records)) {
    auto image = content.load(digest);
    if (!image && required.contains(digest)) return image.error();
    if (image) found.push_back(image.take());
  }
  return found;
}

Result<> add_text(TarWriter& tar, const std::string& name, const std::string& text) {
  const Fd file = BERTH_TRY(memory_file(text));
  return tar.add(name, {.mode = S_IFREG | 0600}, file.get());
}

Result<> check_blob(int file, const std::string& digest) {
  Digester digester;
  ::lseek(file, 0, SEEK_SET);
  BERTH_TRY(FileReader(file).drain([&digester](std::string_view piece) {
    digester.add(piece);
    return Result<>();
  }));
  BERTH_TRY(expect_digest(digester.finish(), digest).within("a blob"));
  return ::fsync(file) == 0 ? Result<>() : cannot("sync a blob");
}

/// A restore refuses a backup with anything damaged in it, so none is made.
Result<> add_data_files(TarWriter& tar, DaemonKind daemon, const store::Changes& records, const std::string& data_dir) {
  const images::Content content = images::Content::at(data_dir + "/images", images::Keep::blobs_only);
  std::set<std::string> written;
  const auto images = BERTH_TRY(images_in(records, daemon, content));
  for (const images::Image& image : images) {
    for (const std::string& blob : image.blob_digests()) {
      if (!written.insert(blob).second) continue;
      const Fd file = BERTH_TRY(open_file(content.blob_path(blob), O_RDONLY));
      BERTH_TRY(check_blob(file.get(), blob)
                    .within("image ", image.manifest.digest, " is damaged, so pull or import it again"));
      ::lseek(file.get(), 0, SEEK_SET);
      BERTH_TRY(tar.add("blobs/" + hex_of(blob), {.mode = S_IFREG | 0600}, file.get()));
    }
  }
  const trust::AuditArchive archive(trust::AuditArchive::folder_in(data_dir));
  for (const trust::AuditSegment& segment : archive.segments()) {
    const auto file = open_file(archive.path_of(segment), O_RDONLY);
    if (!file && file.error().system_code == ENOENT) continue;  // It has just expired.
    BERTH_TRY(archive.read(segment).within(archive.path_of(segment)));
    BERTH_TRY(file ? tar.add("audit/" + segment.name, {.mode = S_IFREG | 0600}, file->get()) : file.error());
  }
  return {};
}

Result<> write_tar(int out, DaemonKind daemon, const store::Snapshot& snapshot, const std::string& data_dir,
                   const OptionalKey& key, bool key_apart) {
  TarWriter tar([out](std::string_view piece) { return write_all(out, piece); });
  BERTH_TRY(add_data_files(tar, daemon, BERTH_TRY(plain_records(snapshot, key)), data_dir));
  const std::string identity = BERTH_TRY(read_file(trust::Identity::file_in(data_dir)));
  BERTH_TRY(add_text(tar, identity_entry, key_apart ? key->encrypt(identity_entry, identity) : identity));
  if (key && !key_apart) BERTH_TRY(add_text(tar, key_entry, key->text()));
  std::string lines;
  for (const auto& [kind, name, value] : snapshot.records) lines += to_json(Strings{kind, name, *value}).text() + '\n';
  BERTH_TRY(add_text(tar, "records.jsonl", lines));
  const Json manifest =
      Json::object({{"format", snapshot.schema == 1 && daemon == DaemonKind::controller ? 1 : backup_format},
                    {"daemon", name_of(daemon)},
                    {"schema", snapshot.schema},
                    {"records", digest_of(lines)}});
  BERTH_TRY(add_text(tar, "backup.json", manifest.text()));
  BERTH_TRY(tar.finish());
  return ::fsync(out) == 0 ? Result<>() : cannot("sync it");
}

/// A rename must replace neither a link nor a device.
Result<std::string> file_to_replace(const std::string& path) {
  if (!exists(path)) return path;
  std::string real = BERTH_TRY(real_path(path));
  struct stat status {};
  if (::stat(real.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return invalid(path, " is not a regular file");
  return real;
}

/// Earlier backups may need what is in that file, so it is never replaced.
Result<> save_key_apart(const std::string& path, const store::StoreKey& key) {
  if (!exists(path)) BERTH_TRY(store::create_file_once(path, key.text()));
  const auto there = store::StoreKey::parse(BERTH_TRY(read_file(BERTH_TRY(file_to_replace(path)))));
  if (there && there->text() == key.text()) return {};
  return fail(Status::conflict, path, " holds something other than this store's key; name another file");
}

/// Returns the files that are neither blobs nor segments, by name.
Result<StringMap> unpack_tar(int in, const images::Content& content, const trust::AuditArchive& archive) {
  FileReader source(in);
  TarReader tar(source);
  StringMap texts;
  const std::string temporary = content.scratch() + "/restored";
  while (const auto entry = BERTH_TRY(tar.next())) {
    const Fd file = BERTH_TRY(open_file(temporary, O_RDWR | O_CREAT | O_TRUNC));
    BERTH_TRY(tar.extract(file.get(), entry->size));
    if (const std::string digest = "sha256:" + base_name(entry->path); is_digest(digest)) {
      BERTH_TRY(check_blob(file.get(), digest));
      BERTH_TRY(rename_file(temporary, content.blob_path(digest)));
    } else if (const auto segment = trust::AuditSegment::named(base_name(entry->path))) {
      BERTH_TRY(archive.put(*segment, BERTH_TRY(read_file(temporary, max_records_bytes))));
    } else {
      texts[entry->path] = BERTH_TRY(read_file(temporary, max_records_bytes));
    }
  }
  BERTH_TRY(remove_tree(temporary));
  BERTH_TRY(sync_folder(parent_of(content.blob_path(digest_of({})))));
  return texts;
}

// A job that had not started when the backup was made may have run since, so it must not be started from here.
Result<> retire_if_unstarted(store::Change& record) {
  // An agentless target's kinds have a prefix.
  const std::string kind = record.kind.substr(record.kind.rfind('.') + 1);
  if (kind == PendingJob::kind) record.value.reset();
  if (kind == Placement::kind) {
    auto placement = BERTH_TRY(parse_as<Placement>(*record.value));
    placement.delivered = placement.delivered || placement.is_job();
    record.value = to_json(placement).text();
  }
  if (kind == InstanceRecord::kind) {
    auto instance = BERTH_TRY(parse_as<InstanceRecord>(*record.value));
    instance.started = true;
    record.value = to_json(instance).text();
  }
  if (kind != Job::kind) return {};
  auto job = BERTH_TRY(parse_as<Job>(*record.value));
  if (job.ended() || !job.instance.empty()) return {};
  job.outcome = Outcome::unknown;
  job.reason = "the job was queued when the backup was made, and may have run since";
  job.ended_ms = now_ms();
  record.value = to_json(job).text();
  return {};
}

// Any of them may have been removed since. Returns their ids.
Result<Strings> suspend_tokens(store::Changes& records, bool keep, const std::string& maker) {
  trust::TokenStates states;
  Strings ids;
  for (store::Change& record : records) {
    if (record.kind == record_kinds::token) ids.push_back(record.key);
    if (record.kind == trust::TokenStates::kind) states = BERTH_TRY(parse_as<trust::TokenStates>(*record.value));
    // What a node kept for its controller is as old as the backup, and would vouch for those tokens too.
    if (record.kind == trust::SignedStanding::kind) record.value.reset();
  }
  std::erase_if(ids, [&](const std::string& id) { return keep || contains(states.removed, id); });
  states.suspended = ids;
  states.backup_signer = maker;
  records.push_back(store::Change::put("self", states));
  return ids;
}

Result<OptionalKey> key_of_backup(const BackupRequest& request, const StringMap& texts,
                                  const store::Snapshot& snapshot) {
  const auto id = store::key_id_in(snapshot.records);
  if (!id) return std::nullopt;
  const bool inside = texts.contains(key_entry);
  if (!inside && request.key_file.empty())
    return invalid(request.file, " was made with its key, ", *id, ", in another file; name that with --backup-key");
  const std::string place = inside ? request.file + " is damaged: its store key" : request.key_file;
  const std::string text = inside ? texts.at(key_entry) : BERTH_TRY(read_file(request.key_file));
  const store::StoreKey key = BERTH_TRY(store::StoreKey::parse(text).within(place));
  if (key.id() != id) return invalid(place, ": the key is ", key.id(), ", and the backup needs ", *id);
  return key;
}

/// A data folder's own blobs, from which a node unpacks its layers.
class RestoredBlobs : public images::ImageSource {
 public:
  RestoredBlobs(const images::Content& content, std::string manifest)
      : content_(content), manifest_(std::move(manifest)) {}

  Result<std::string> root() override { return read_file(content_.blob_path(manifest_)); }
  Result<std::unique_ptr<Reader>> open_blob(const images::Descriptor& blob) override {
    struct OwnedFile : Reader {
      explicit OwnedFile(Fd opened) : file(std::move(opened)) {}
      Result<size_t> read(std::span<char> buffer) override { return FileReader(file.get()).read(buffer); }
      Fd file;
    };
    Fd file = BERTH_TRY(open_file(content_.blob_path(blob.digest), O_RDONLY));
    return std::unique_ptr<Reader>(std::make_unique<OwnedFile>(std::move(file)));
  }

 private:
  const images::Content& content_;
  std::string manifest_;
};

Result<> restore_images(const std::string& file, const store::Changes& records, DaemonKind daemon,
                        const images::Content& content) {
  const auto images = BERTH_TRY(images_in(records, daemon, content).within(file, " is damaged"));
  for (const images::Image& image : images) {
    for (const std::string& blob : image.blob_digests()) {
      if (!exists(content.blob_path(blob))) return invalid(file, " is damaged: it lacks the blob ", blob);
    }
    if (!content.unpacks()) continue;
    RestoredBlobs source(content, image.manifest.digest);
    const auto resolved = images::resolve_image(source);
    auto added = resolved ? content.add(*resolved, source, {}) : resolved.error();
    BERTH_TRY(std::move(added).within("cannot unpack the image ", image.manifest.digest));
  }
  return {};
}

}  // namespace

Result<std::string> write_backup(const BackupRequest& request, DaemonKind kind, const store::Snapshot& snapshot,
                                 const DaemonConfig& config) {
  if (snapshot.records.empty()) return invalid("the store is empty, so there is nothing to back up");
  OptionalKey key;
  if (const auto id = store::key_id_in(snapshot.records)) key = BERTH_TRY(store::KeyFile(config).key_for(id));
  const bool key_apart = !request.key_file.empty();
  if (key_apart && !key) return invalid("the store has no key until this version of the daemon has been started on it");
  if (key_apart) BERTH_TRY(save_key_apart(request.key_file, *key));
  const std::string file = BERTH_TRY(file_to_replace(request.file));
  if (key_apart && file == BERTH_TRY(real_path(request.key_file)))
    return invalid("the backup and its key need two files");

  const std::string temporary = cat(file, '.', new_id(), ".partial");
  const Fd out = BERTH_TRY(open_file(temporary, O_WRONLY | O_CREAT | O_EXCL));
  auto written = write_tar(out.get(), kind, snapshot, config.data_dir, key, key_apart).within("cannot write ", file);
  if (written) written = rename_file(temporary, file);
  ::unlink(temporary.c_str());
  BERTH_TRY(written ? sync_folder(parent_of(file)) : written);
  return cat("wrote ", snapshot.records.size(), " records to ", request.file,
             key_apart ? ", which is of no use without " + request.key_file : ", with the secrets and the key", '\n');
}

Result<Restored> unpack_backup(const BackupRequest& request, DaemonKind kind, const DaemonConfig& config) {
  const std::string& file = request.file;
  const Fd in = BERTH_TRY(open_file(file, O_RDONLY));
  const auto keep = kind == DaemonKind::node ? images::Keep::unpacked : images::Keep::blobs_only;
  const auto content = BERTH_TRY(images::Content::open(config.data_dir + "/images", keep, config.max_layer_bytes));
  const trust::AuditArchive archive(trust::AuditArchive::folder_in(config.data_dir));
  StringMap texts = BERTH_TRY(unpack_tar(in.get(), content, archive).within(file, " is damaged"));
  const Json manifest = Json::parse(texts["backup.json"]).value_or({});
  if (manifest["format"].integer() == 0)
    return invalid(file, " is cut short, or is not a ", name_of(kind), "'s backup");
  if (manifest["format"].integer() > backup_format) return invalid(file, " is from a newer berth");
  if (const std::string of = manifest["daemon"].is_null() ? "controller" : manifest["daemon"].string();
      of != name_of(kind))
    return invalid(file, " is a ", printable(of), "'s backup, and not a ", name_of(kind), "'s");
  BERTH_TRY(expect_digest(digest_of(texts["records.jsonl"]), manifest["records"].string())
                .within(file, " is damaged: its records"));

  store::Snapshot snapshot{.schema = manifest["schema"].is_null() ? 1 : static_cast<int>(manifest["schema"].integer())};
  BERTH_TRY(store::check_schema(snapshot.schema, file));
  for (const std::string& line : split(texts["records.jsonl"], '\n')) {
    Strings record = parse_as<Strings>(line).value_or({});
    if (record.size() == 3) snapshot.records.push_back({record[0], record[1], std::move(record[2])});
  }
  const OptionalKey key = BERTH_TRY(key_of_backup(request, texts, snapshot));
  auto identity = Result<std::string>(texts[identity_entry]);
  if (key && store::StoreKey::id_in(*identity)) identity = key->decrypt(identity_entry, *identity);
  auto maker = identity ? trust::Identity::parse(*identity) : identity.error();
  if (!maker) return maker.error().within(file, " is damaged: its key");

  store::Changes records = BERTH_TRY(plain_records(std::move(snapshot), key).within("cannot read ", file));
  BERTH_TRY(restore_images(file, records, kind, content));
  for (store::Change& record : records) BERTH_TRY(retire_if_unstarted(record));
  Strings suspended = BERTH_TRY(suspend_tokens(records, request.keep_tokens, maker->key()));
  if (const store::KeyFile own(config); key && !exists(own.path())) BERTH_TRY(own.keep(*key));
  return Restored{std::move(records), maker.take(), std::move(suspended)};
}

}  // namespace berth::engine
