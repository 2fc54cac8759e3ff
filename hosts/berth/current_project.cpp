// SPDX-License-Identifier: Apache-2.0
#include "hosts/berth/current_project.hpp"

#include "core/config/compose/file_names.hpp"

namespace berth {
namespace {

Error with_way_round(const Error& why) {
  return invalid(why.message, "; to do without this folder's Compose file, name the project with -p");
}

}  // namespace

config::ComposeOptions in_this_environment(config::ComposeOptions options) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto [name, value] = cut(*entry, '=');
    options.environment.emplace(name, value.value_or(""));
  }
  return options;
}

Result<CurrentProject> CurrentProject::of(const Client& client) {
  CurrentProject current;
  current.client = client;
  if (!client.project().empty() || !config::may_be_in_project()) return current;
  const auto name = config::find_project_name(in_this_environment({}));
  if (!name) return with_way_round(name.error());
  current.client = client.in_project(*name);
  current.implied_ = !name->empty();
  return current;
}

Result<CurrentProject::Volume> CurrentProject::volume(const std::string& name, bool created) {
  if (!implied_) return Volume{name};
  if (!file_) file_ = config::load_compose(in_this_environment({.profiles = {"*"}}));
  if (!*file_ && created && !file_->error().is(config::no_compose_file)) return with_way_round(file_->error());
  if (!*file_) return Volume{name};

  const config::Yaml& declared = (*file_)->document["volumes"];
  const config::Yaml* found = declared.find(name);
  for (const config::Yaml& volume : declared.children) {
    if (found == nullptr && volume.text_of("name") == name) found = &volume;
  }
  if (found != nullptr && found->text_of("external") != "true" &&
      found->text_of("name") == cat(client.project(), '_', found->key))
    return Volume{found->key};
  return Volume{found != nullptr ? found->text_of("name") : name, {{"any_full_name", "true"}}};
}

}  // namespace berth
