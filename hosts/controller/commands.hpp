// SPDX-License-Identifier: Apache-2.0
// What berth-controller can be asked to do. Each takes the path of its file.
#pragma once

#include "core/model/settings/controller_config.hpp"
#include "hosts/daemon/daemon_main.hpp"

namespace berth {

inline constexpr const char* program_name = "berth-controller";
inline std::string database_of(const ControllerConfig& config) { return config.data_dir + "/controller.db"; }

/// A move to etcd leaves the database behind, under another name. This encrypts one that is in the clear.
Result<> encrypt_left_database(const ControllerConfig& config);

Result<> run_controller(const std::string& path, const node::NodeProcess& process);
Result<> back_up(const std::string& path, const engine::BackupRequest& request);
Result<> restore(const std::string& path, const engine::BackupRequest& request);

}  // namespace berth
