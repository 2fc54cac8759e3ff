// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>
#include <functional>

namespace berth::policy {

struct PortBook {
  std::vector<Port> taken;     ///< By other services.
  std::vector<Port> released;  ///< By the services that this change replaces, which may still be listening on them.
  std::function<bool(const Port&)> is_free;  ///< Of the machine's own programs.
};

/// Gives each port its number, keeping the choices in `before`, and adds them to the book.
Result<std::vector<Port>> assign_ports(const std::vector<Port>& asked, const std::vector<Port>& before, PortBook& book);

}  // namespace berth::policy
