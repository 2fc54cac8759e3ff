// SPDX-License-Identifier: Apache-2.0
// core/model: specs and records, as plain values. This is the index of all that a store holds. The texts are part of
// the stored format, so changing one takes a migration.
#pragma once

#include <string_view>

namespace berth::record_kinds {

// On a node and at a controller.
inline constexpr std::string_view service = "service";            ///< ServiceRecord, by PROJECT/NAME.
inline constexpr std::string_view network = "network";            ///< NetworkRecord, by PROJECT/NAME.
inline constexpr std::string_view volume = "volume";              ///< VolumeRecord, by PROJECT/NAME.
inline constexpr std::string_view job = "job";                    ///< Job, by id.
inline constexpr std::string_view pending_job = "pending_job";    ///< PendingJob, by id.
inline constexpr std::string_view job_key = "job_key";            ///< JobKey, by PROJECT/KEY.
inline constexpr std::string_view ledger = "ledger";              ///< Ledger, by scope.
inline constexpr std::string_view image = "image";                ///< ImageRecord, by its key().
inline constexpr std::string_view signed_image = "signed_image";  ///< An image's signatures, by digest.
inline constexpr std::string_view revocation = "revocation";      ///< By digest or key.
inline constexpr std::string_view token = "token";                ///< An API token and its hash, by id.
inline constexpr std::string_view token_states = "token_states";  ///< Which tokens are removed or suspended.
inline constexpr std::string_view image_grant = "image_grant";    ///< Which projects may use an image, by its name.
inline constexpr std::string_view revision = "revision";          ///< Revision, by PROJECT/NUMBER.

// On a node. A controller keeps an agentless target's behind the prefix `agentless.ID.`.
inline constexpr std::string_view owner = "owner";                  ///< What backends know the node by.
inline constexpr std::string_view container = "container";          ///< ContainerRecord, by id.
inline constexpr std::string_view instance = "instance";            ///< InstanceRecord, by id.
inline constexpr std::string_view replica = "replica";              ///< ReplicaRecord, by instance.
inline constexpr std::string_view address = "address";              ///< AddressRecord, by address.
inline constexpr std::string_view build_step = "build_step";        ///< An entry of the build cache, by its key.
inline constexpr std::string_view ready_backend = "ready_backend";  ///< By name.
inline constexpr std::string_view known_volumes = "known_volumes";  ///< By backend.
inline constexpr std::string_view assignment = "assignment";        ///< Assignment, by decision.
inline constexpr std::string_view fence = "fence";                  ///< A decision that the node now refuses.
inline constexpr std::string_view fencing_state = "allegiance";     ///< The epoch and audit head that it last saw.
inline constexpr std::string_view standing = "standing";            ///< Its controller's SignedStanding.
inline constexpr std::string_view mesh_view = "mesh_view";          ///< MeshView.
inline constexpr std::string_view mesh_key = "mesh_key";            ///< WireGuard's key pair.

// At a controller.
inline constexpr std::string_view node = "target";                        ///< NodeRecord, by id.
inline constexpr std::string_view placement = "placement";                ///< Placement, by decision.
inline constexpr std::string_view retired_subnet = "retired_subnet";      ///< RetiredSubnet, by subnet.
inline constexpr std::string_view epoch = "epoch";                        ///< Epoch.
inline constexpr std::string_view audit = "audit";                        ///< An entry of the audit log, by index.
inline constexpr std::string_view audit_head = "audit_head";              ///< The last of those.
inline constexpr std::string_view audit_checkpoint = "audit_checkpoint";  ///< ChainCheckpoint.

}  // namespace berth::record_kinds
