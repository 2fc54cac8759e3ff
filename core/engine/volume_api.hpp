#pragma once

#include "core/engine/client.hpp"
#include "core/model/catalog_records.hpp"
#include "core/model/job.hpp"
#include "core/model/service.hpp"

namespace berth::engine {

struct Engine;

/// A volume's record, and each copy of its data: none before its first use, and in a cluster at most one on a node.
struct KnownVolume {
  VolumeRecord record;
  Strings users;
  std::vector<VolumeStatus> copies;

  /// The first copy. Without one, it has no backend or node.
  [[nodiscard]] VolumeStatus data() const {
    return copies.empty() ? VolumeStatus{{{record.project, record.name}}} : copies.front();
  }
  [[nodiscard]] bool in_use() const { return !users.empty() || std::ranges::any_of(copies, &VolumeStatus::in_use); }
};

/// By its full name, or its name in its project.
struct VolumeName {
  std::string project;
  std::string name;
  std::string node;  ///< Needed where several have one.
};

class VolumeApi {
 public:
  using Index = std::map<std::string, KnownVolume>;  ///< By key.

  explicit VolumeApi(Engine& engine) : engine_(engine) {}
  virtual ~VolumeApi() = default;

  Result<Index> list(const std::string& project, const std::string& node = {}, bool sizes = false);
  /// As on Docker, one that exists is returned as it is.
  Result<KnownVolume> create(const std::string& project, VolumeSpec spec);
  Result<> remove(const VolumeName& which, bool force);
  /// Makes it if there is none, on that backend if one is named.
  Result<> import_tar(const VolumeName& which, const std::string& backend, const Upload& tar);
  Result<> export_tar(const VolumeName& which, const PieceSink& send);

  /// Gives the job the volumes that it names. An empty project means that the caller named none.
  Result<> resolve_for(JobSpec& spec, const std::string& project, const Caller& caller);
  /// The keys of those that `down -v` is for. It must be asked while the project still has its replicas. `in_file` are
  /// the full names of the file's volumes that are not external.
  Result<Strings> owned_by(const std::string& project, const std::optional<Strings>& in_file, const Caller& caller);
  /// Returns the full names of those that were `removed`, and of those that stay since they are `in_use`.
  Result<std::map<std::string, Strings>> remove_unused(const std::string& project, const Strings& keys);

 protected:
  /// What backends hold. An empty node means all.
  virtual Result<std::vector<VolumeStatus>> held(const std::string& project, const std::string& node, bool sizes) = 0;
  /// Of every project. A controller does not ask its nodes.
  virtual Result<Strings> held_keys() = 0;
  virtual Result<> remove_data(const VolumeStatus& volume, bool force) = 0;
  /// Its node and backend are only wishes, and may be empty, unless it has data already.
  virtual Result<> import_data(const VolumeStatus& volume, const Upload& tar) = 0;
  virtual Result<> export_data(const VolumeStatus& volume, const PieceSink& send) = 0;

  Engine& engine_;

 private:
  /// With no more than one copy.
  Result<KnownVolume> find(const VolumeName& which);
  Result<> forget(const KnownVolume& volume) const;
};

}  // namespace berth::engine
