// Only main.cpp includes this, since CLI11 is slow to compile.
#pragma once

#include "hosts/berth/cluster_table.hpp"
#include "hosts/berth/resources.hpp"

namespace berth {

/// The flags of the commands for volumes and networks.
class ResourceTable : protected ClusterTable {
 protected:
  void add_volume_commands() {
    CLI::App& volume =
        *app_.add_subcommand("volume", "Create, list, remove, import and export volumes")->require_subcommand(1);
    volume.footer(examples({"volume ls", "-p shop volume export data data.tar"}));
    CLI::App& create = add(volume, "create", "Make a volume that projects can use as an external one",
                           {"volume create media", "volume create -o type=none -o o=bind -o device=/srv/media media"},
                           [this](const Client& client) { return create_volume(client, flags_); });
    create.add_option("NAME", flags_.name, "What to call it (default: a random name)");
    create.add_option("-o,--opt", flags_.options, "With type=none, o=bind and device=FOLDER, it is that folder")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    add_creation_flags(create, "local");
    add_listing_flags(add(volume, "ls", "List volumes, and say which are in use", {"volume ls", "volume ls --json"},
                          [this](const Client& client) { return list_volumes(client, flags_); }));
    CLI::App& rm = add(volume, "rm", "Delete volumes and their data", {"volume rm shop_data"},
                       [this](const Client& client) { return remove_volumes(client, flags_); });
    rm.add_option("NAME", flags_.names, "The volumes")->required();
    rm.add_flag("-f,--force", flags_.force, "Even if they are in use");
    CLI::App& in = add(volume, "import", "Fill a new or empty volume from a tar", {"volume import data data.tar"},
                       [this](const Client& client) { return import_volume(client, flags_); });
    in.add_option("--backend", flags_.backend, "Make it on this backend")->type_name("NAME");
    CLI::App& out = add(volume, "export", "Write a volume as a tar", {"volume export data > data.tar"},
                        [this](const Client& client) { return export_volume(client, flags_); });
    for (CLI::App* command : {&in, &out}) {
      command->add_option("NAME", flags_.name, "The volume")->required();
      command->add_option("FILE", flags_.file, "The tar; by default a standard stream");
    }
    for (CLI::App* command : {&rm, &in, &out})
      command->add_option("--node", flags_.node, "In a cluster, the node that has it or is to")->type_name("NODE");
  }

  void add_network_commands() {
    CLI::App& network = *app_.add_subcommand("network", "Create, list and remove networks")->require_subcommand(1);
    network.footer(examples({"network create edge", "network ls"}));
    CLI::App& create = add(network, "create", "Make a network that projects can join as an external one",
                           {"network create edge", "network create --internal --label tier=data back"},
                           [this](const Client& client) { return create_network(client, flags_); });
    create.add_option("NAME", flags_.name, "What to call it")->required();
    create.add_flag("--internal", flags_.internal, "It gives no way out");
    create.add_flag("--attachable")->description("Any project can join it, as is always so");
    add_creation_flags(create, "bridge");
    add_listing_flags(add(network, "ls", "List networks, and the services on them", {"network ls", "network ls --json"},
                          [this](const Client& client) { return list_networks(client, flags_); }));
    CLI::App& rm = add(network, "rm", "Remove networks that no service is on", {"network rm edge"},
                       [this](const Client& client) { return remove_networks(client, flags_); });
    rm.add_option("NAME", flags_.names, "The networks")->required();
    rm.add_flag("-f,--force", flags_.force, "Do not fail for one that does not exist");
  }

 private:
  void add_creation_flags(CLI::App& command, const std::string& driver) {
    command.add_option("--label", flags_.labels, "Give it a label")->type_name("KEY=VALUE")->allow_extra_args(false);
    command.add_option("-d,--driver")
        ->description("The only one that there is")
        ->type_name("NAME")
        ->check(CLI::IsMember({driver}));
  }

  void add_listing_flags(CLI::App& command) {
    command.add_flag("--json", flags_.json, "Print an array of objects");
    command.add_flag("-q,--quiet", flags_.quiet, "Print only their full names")->excludes("--json");
  }

  ResourceFlags flags_;
};

}  // namespace berth
