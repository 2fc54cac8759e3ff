#include "core/controller/ha/backup.hpp"

#include "core/base/digest.hpp"
#include "core/controller/ha/epoch.hpp"
#include "core/images/images.hpp"
#include "core/images/tar_reader.hpp"
#include "core/model/cluster.hpp"
#include "core/trust/keys.hpp"
#include "support/files.hpp"
#include "support/tar_writer.hpp"
#include "support/text.hpp"

namespace berth::controller {
namespace {

// Release 0.1.0 looks only at the format, so that is 1 just for records that it can read.
constexpr int backup_format = 2;
constexpr size_t max_records_bytes = size_t{16} << 30;

Result<std::set<std::string>> images_in(const store::Changes& records) {
  std::set<std::string> digests;
  for (const auto& [kind, key, value] : records) {
    if (kind == images::ImageRecord::kind) digests.insert(BERTH_TRY(parse_as<images::ImageRecord>(*value)).digest);
    if (kind != ServiceRecord::kind) continue;
    const auto service = BERTH_TRY(parse_as<ServiceRecord>(*value));
    digests.insert({service.current.image.digest, service.previous.value_or(service.current).image.digest});
  }
  return digests;
}

Result<> add_text(TarWriter& tar, const std::string& name, const std::string& text) {
  const Fd file = BERTH_TRY(memory_file(text));
  return tar.add(name, {.mode = S_IFREG | 0600}, file.get());
}

Result<> write_tar(int out, const store::Snapshot& snapshot, const std::string& data_dir) {
  const images::Content content = images::Content::at(data_dir + "/images", images::Keep::blobs_only);
  TarWriter tar([out](std::string_view piece) { return write_all(out, piece); });
  std::set<std::string> written;
  const auto images = BERTH_TRY(images_in(BERTH_TRY(store::migrated_records(snapshot))));
  for (const std::string& digest : images) {
    for (const std::string& blob : BERTH_TRY(content.load(digest)).blob_digests()) {
      if (!written.insert(blob).second) continue;
      const Fd file = BERTH_TRY(open_file(content.blob_path(blob), O_RDONLY));
      BERTH_TRY(tar.add("blobs/" + blob.substr(7), {.mode = S_IFREG | 0600}, file.get()));
    }
  }
  std::string lines;
  for (const auto& [kind, key, value] : snapshot.records) lines += to_json(Strings{kind, key, *value}).text() + '\n';
  BERTH_TRY(add_text(tar, "identity.pem", BERTH_TRY(read_file(trust::Identity::file_in(data_dir)))));
  BERTH_TRY(add_text(tar, "records.jsonl", lines));
  const Json manifest = Json::object({{"format", snapshot.schema == 1 ? 1 : backup_format},
                                      {"schema", snapshot.schema},
                                      {"records", digest_of(lines)}});
  BERTH_TRY(add_text(tar, "backup.json", manifest.text()));
  BERTH_TRY(tar.finish());
  return ::fsync(out) == 0 ? Result<>() : cannot("sync it");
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

/// Returns the files that are not blobs, by name.
Result<StringMap> unpack_tar(int in, const images::Content& content) {
  FileReader source(in);
  images::TarReader tar(source);
  StringMap texts;
  const std::string temporary = content.scratch() + "/restored";
  while (const auto entry = BERTH_TRY(tar.next())) {
    const Fd file = BERTH_TRY(open_file(temporary, O_RDWR | O_CREAT | O_TRUNC));
    BERTH_TRY(tar.extract(file.get(), entry->size));
    if (const std::string digest = "sha256:" + base_name(entry->path); is_digest(digest)) {
      BERTH_TRY(check_blob(file.get(), digest));
      BERTH_TRY(rename_file(temporary, content.blob_path(digest)));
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
  if (kind != Job::kind) return {};
  auto job = BERTH_TRY(parse_as<Job>(*record.value));
  if (job.ended() || !job.instance.empty()) return {};
  job.outcome = Outcome::unknown;
  job.reason = "the job was queued when the backup was made, and may have run since";
  job.ended_ms = now_ms();
  record.value = to_json(job).text();
  return {};
}

}  // namespace

Result<> write_backup(const std::string& file, const store::Snapshot& snapshot, const std::string& data_dir) {
  const std::string temporary = file + ".partial";
  BERTH_TRY(remove_tree(temporary));
  const Fd out = BERTH_TRY(open_file(temporary, O_WRONLY | O_CREAT | O_EXCL));
  auto written = write_tar(out.get(), snapshot, data_dir).within("cannot write ", file);
  if (written) written = rename_file(temporary, file);
  ::unlink(temporary.c_str());
  return written ? sync_folder(parent_of(file)) : written;
}

Result<Restored> unpack_backup(const std::string& file, const std::string& data_dir) {
  const Fd in = BERTH_TRY(open_file(file, O_RDONLY));
  const images::Content content = BERTH_TRY(images::Content::open(data_dir + "/images", images::Keep::blobs_only));
  StringMap texts = BERTH_TRY(unpack_tar(in.get(), content).within(file, " is damaged"));
  const Json manifest = Json::parse(texts["backup.json"]).value_or({});
  if (manifest["format"].integer() == 0) return invalid(file, " is cut short, or is not a controller's backup");
  if (manifest["format"].integer() > backup_format) return invalid(file, " is from a newer berth");
  BERTH_TRY(expect_digest(digest_of(texts["records.jsonl"]), manifest["records"].string())
                .within(file, " is damaged: its records"));
  const trust::Identity maker =
      BERTH_TRY(trust::Identity::parse(texts["identity.pem"]).within(file, " is damaged: its key"));

  store::Snapshot snapshot{.schema = manifest["schema"].is_null() ? 1 : static_cast<int>(manifest["schema"].integer())};
  BERTH_TRY(store::check_schema(snapshot.schema, file));
  for (const std::string& line : split(texts["records.jsonl"], '\n')) {
    Strings record = parse_as<Strings>(line).value_or({});
    if (record.size() == 3) snapshot.records.push_back({record[0], record[1], std::move(record[2])});
  }
  Restored restored{.records = BERTH_TRY(store::migrated_records(snapshot).within("cannot migrate ", file)),
                    .key = maker.key()};
  for (store::Change& record : restored.records) BERTH_TRY(retire_if_unstarted(record));
  const auto images = BERTH_TRY(images_in(restored.records));
  for (const std::string& digest : images) {
    for (const std::string& blob : BERTH_TRY(content.load(digest).within(file, " is damaged")).blob_digests()) {
      if (!exists(content.blob_path(blob))) return invalid(file, " is damaged: it lacks the blob ", blob);
    }
  }
  restored.records.push_back(epoch_after_restore(restored.records));
  BERTH_TRY(maker.keep_in(data_dir));
  return restored;
}

}  // namespace berth::controller
