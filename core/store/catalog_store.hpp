// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/policy/resources/catalog.hpp"
#include "core/store/store.hpp"

namespace berth::store {

Result<policy::Catalog> load_catalog(Store& store);
/// What turns the stored records of the one into those of the other.
Changes changes_between(const policy::Catalog& before, const policy::Catalog& next);

}  // namespace berth::store
