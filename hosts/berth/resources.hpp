// The commands for volumes and networks.
#pragma once

#include "hosts/berth/commands.hpp"

namespace berth {

struct ResourceFlags {
  std::string name;
  Strings names;
  Strings labels;
  Strings options;
  std::string file = "-";
  std::string backend;
  std::string node;  ///< Empty is whichever has the volume.
  bool internal = false;
  bool force = false;
  bool json = false;
  bool quiet = false;
};

Exit create_volume(const Client& client, const ResourceFlags& flags);
Exit list_volumes(const Client& client, const ResourceFlags& flags);
Exit remove_volumes(const Client& client, const ResourceFlags& flags);
Exit import_volume(const Client& client, const ResourceFlags& flags);
Exit export_volume(const Client& client, const ResourceFlags& flags);

Exit create_network(const Client& client, const ResourceFlags& flags);
Exit list_networks(const Client& client, const ResourceFlags& flags);
Exit remove_networks(const Client& client, const ResourceFlags& flags);

}  // namespace berth
