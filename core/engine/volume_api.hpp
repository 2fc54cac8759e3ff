// SPDX-License-Identifier: Apache-2.0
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
  Strings users;  ///< The keys of the services that name it.
  std::vector<VolumeStatus> copies;
  Strings jobs;   ///< The ids of those that wait to use it, and on a node of those that do.
  Strings homes;  ///< In a cluster, the nodes on which its users are placed.

  /// The first copy. Without one, it has no backend or node.
  [[nodiscard]] VolumeStatus data() const {
    return copies.empty() ? VolumeStatus{{{record.project, record.name}}} : copies.front();
  }
  /// None, if they are all on other nodes.
  [[nodiscard]] Strings users_of(const VolumeStatus& copy) const;
  [[nodiscard]] bool in_use(const VolumeStatus& copy) const {
    return copy.in_use || !jobs.empty() || !users_of(copy).empty();
  }
  [[nodiscard]] bool in_use() const;
  /// Fails, naming what uses it, unless it may be removed.
  [[nodiscard]] Result<> check_unused() const;
};

/// By its full name, or its name in its project.
struct VolumeName {
  std::string project;
  std::string name;
  std::string node;            ///< Needed where several have one.
  bool any_full_name = false;  ///< If the project has no such volume, it may be the full name of any other.
};

/// About as long as a database's clients wait.
inline constexpr std::chrono::seconds usual_pause_limit{30};

struct VolumeExport {
  const Client& client;
  PieceSink send;                                        ///< A piece may be empty.
  std::optional<std::chrono::milliseconds> pause_limit;  ///< For how long the volume's writers may be paused.
};

class VolumeApi {
 public:
  using Index = std::map<std::string, KnownVolume>;  ///< By key.

  explicit VolumeApi(Engine& engine) : engine_(engine) {}
  virtual ~VolumeApi() = default;

  Result<Index> list(const std::string& project, const std::string& node = {}, bool sizes = false);
  /// As on Docker, one that exists is returned as it is.
  /// With `any_full_name`, its name is also its full name, as it is without a project.
  Result<KnownVolume> create(const std::string& project, VolumeSpec spec, bool any_full_name = false);
  Result<> remove(const VolumeName& which, bool force);
  /// Makes it if there is none, on that backend if one is named.
  Result<> import_tar(const VolumeName& which, const std::string& backend, const Upload& tar);
  /// The tar shows the volume at one moment. After a failure, its end has not been sent.
  Result<> export_tar(const VolumeName& which, const VolumeExport& request);

  /// Gives the job the volumes that it names. An empty project means that the caller named none.
  Result<> resolve_for(JobSpec& spec, const std::string& project, const Caller& caller);
  /// The keys of those that `down -v` is for. It must be asked while the project still has its replicas. `in_file` are
  /// the full names of the file's volumes that are not external.
  Result<Strings> owned_by(const std::string& project, const std::optional<Strings>& in_file, const Caller& caller);
  /// Returns the full names of those that were `removed`, and of those that stay since they are `in_use`.
  Result<std::map<std::string, Strings>> remove_unused(const std::string& project, const Strings& keys);

 protected:
  /// KnownVolume's `jobs` and `homes`, by key.
  struct Work {
    std::map<std::string, Strings> jobs;
    std::map<std::string, Strings> homes;
  };

  virtual Work work() = 0;
  /// What backends hold. An empty node means all.
  virtual Result<std::vector<VolumeStatus>> held(const std::string& project, const std::string& node, bool sizes) = 0;
  /// Of every project. A controller does not ask its nodes.
  virtual Result<Strings> held_keys() = 0;
  virtual Result<> remove_data(const VolumeStatus& volume, bool force) = 0;
  /// Its node and backend are only wishes, and may be empty, unless it has data already.
  virtual Result<> import_data(const VolumeStatus& volume, const Upload& tar) = 0;
  virtual Result<> export_data(const VolumeStatus& volume, const VolumeExport& request) = 0;

  Engine& engine_;

 private:
  /// With no more than one copy.
  Result<KnownVolume> find(const VolumeName& which);
  /// What a name means that no volume has: one that a service names, or else a new one of the project.
  Result<KnownVolume> to_be_made(const VolumeName& which) const;
  Result<> forget(const KnownVolume& volume) const;
};

}  // namespace berth::engine
