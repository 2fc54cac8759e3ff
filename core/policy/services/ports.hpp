// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <functional>

#include "core/model/ports.hpp"

namespace berth::policy {

struct PortBook {
  ServicePorts taken;     ///< By other services.
  ServicePorts released;  ///< By the services that this change replaces, which may still be listening on them.
  /// Fails, saying which port, if one of the machine's own programs has it.
  std::function<Result<>(const ServicePort&)> check_free;
};

/// Gives each port its number, keeping the choices in `before`, and adds them to the book.
Result<ServicePorts> assign_ports(const ServicePorts& asked, const ServicePorts& before, PortBook& book);

}  // namespace berth::policy
