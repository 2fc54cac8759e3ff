// SPDX-License-Identifier: Apache-2.0
// `berth build` and `berth builder`.
#include "core/base/text_file.hpp"
#include "core/build/dockerfile/copy_instruction.hpp"
#include "core/build/dockerfile/run_instruction.hpp"
#include "core/model/syntax/egress.hpp"
#include "core/model/syntax/short_syntax.hpp"
#include "core/model/syntax/units.hpp"
#include "hosts/berth/build_client.hpp"
#include "hosts/berth/commands.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

struct BuildFlags {
  BuildRequest request;
  std::string context, file, isolation, memory, cpus, shm_size, id_file, progress = "auto";
  Strings arguments, labels, secrets, agents, contexts, hosts, ulimits, egress, cache_from;
  bool quiet = false;
  bool push = false;
  bool load = false;  ///< Always done, and taken for the sake of scripts written for Docker.
};

/// id=ID with src=FILE or env=NAME. With neither, it is the variable of that name, or else the file.
Result<> add_secret(config::BuildSpec& spec, const std::string& text) {
  StringMap options;
  for (const auto& [key, value] : build::split_options(text)) {
    if (!value || !contains(words("id src source env type"), key))
      return invalid(quote(text), " is not like id=ID,src=FILE or id=ID,env=NAME");
    options[key == "source" ? "src" : key] = *value;
  }
  const std::string& id = options["id"];
  if (id.empty()) return invalid(quote(text), " has no id");
  const std::string& source = options["src"].empty() ? id : options["src"];
  const bool is_variable = options["type"] == "env" ||
                           (options["type"].empty() && options["src"].empty() && std::getenv(id.c_str()) != nullptr);
  if (options["env"].empty() && !is_variable) {
    spec.secrets.insert_or_assign(id, read_file(source, size_t{1} << 20));
    return {};
  }
  const std::string& variable = options["env"].empty() ? source : options["env"];
  const char* value = std::getenv(variable.c_str());
  if (value == nullptr) return invalid("the variable ", printable(variable), " is not set");
  spec.secrets.insert_or_assign(id, std::string(value));
  return {};
}

Result<> read_step_flags(const BuildFlags& flags, BuildRequest& request) {
  if (request.network == "default") request.network.clear();
  if (!flags.isolation.empty())
    request.isolation = BERTH_TRY(enum_from<Isolation>(flags.isolation).within("--isolation"));
  if (!flags.egress.empty()) request.egress = BERTH_TRY(parse_egress(flags.egress).within("--egress"));
  if (!flags.memory.empty()) request.memory_bytes = BERTH_TRY(parse_bytes(flags.memory).within("--memory"));
  if (!flags.cpus.empty()) request.cpu_millis = BERTH_TRY(parse_cpu_millis(flags.cpus).within("--cpus"));
  if (!flags.shm_size.empty()) request.shm_bytes = BERTH_TRY(parse_bytes(flags.shm_size).within("--shm-size"));
  for (const std::string& host : flags.hosts) add_extra_host(request.extra_hosts, host);
  for (const std::string& text : flags.ulimits) BERTH_TRY(add_ulimit(request.ulimits, text));
  return {};
}

Result<> find_dockerfile(const BuildFlags& flags, config::BuildSpec& spec) {
  if (flags.context == "-") spec.context.clear();
  if (flags.file == "-" || (flags.context == "-" && flags.file.empty())) {
    std::string& text = spec.request.dockerfile =
        BERTH_TRY(read_all(STDIN_FILENO, size_t{2} << 20).within("standard input"));
    text = BERTH_TRY(normalise_text(text).within("standard input must be a Dockerfile, and not an archive"));
    return text.empty() ? invalid("standard input has no Dockerfile") : Result<>();
  }
  const bool is_from_here = !flags.file.empty() && !flags.file.starts_with('/') && !build::git_source_in(flags.context);
  spec.dockerfile = is_from_here ? cat(BERTH_TRY(real_path(".")), '/', flags.file) : flags.file;
  return {};
}

Result<config::BuildSpec> spec_from(const BuildFlags& flags) {
  config::BuildSpec spec{flags.request, flags.context};
  BuildRequest& request = spec.request;
  BERTH_TRY(find_dockerfile(flags, spec));
  BERTH_TRY(read_step_flags(flags, request));
  request.no_cache_stages = split(join(request.no_cache_stages, ","), ',');
  for (const std::string& entry : flags.arguments) add_variable(request.arguments, entry);
  for (const std::string& text : flags.secrets) BERTH_TRY(add_secret(spec, text).within("--secret"));
  for (const auto& [texts, pairs] : {std::pair(&flags.labels, &request.labels), std::pair(&flags.agents, &spec.agents),
                                     std::pair(&flags.contexts, &spec.contexts)}) {
    for (const std::string& text : *texts)
      (*pairs)[std::string(cut(text, '=').first)] = cut(text, '=').second.value_or("");
  }
  for (const auto& [name, place] : spec.contexts)
    if (name.empty() || place.empty()) return invalid("--build-context takes NAME=FOLDER or NAME=docker-image://IMAGE");
  return spec;
}

Exit build_image(const Client& client, const BuildFlags& flags) {
  const Strings& tags = flags.request.tags;
  if (flags.push && tags.empty()) return invalid("--push needs a name; give one with -t");
  if (!flags.cache_from.empty())
    complain("warning: berth has only the node's own build cache, so --cache-from has no effect");
  using Style = BuildDisplay::Style;
  const Style style = flags.quiet || flags.progress == "quiet" ? Style::quiet
                      : flags.progress == "plain"              ? Style::plain
                      : flags.progress == "tty"                ? Style::live
                                                               : usual_build_style();
  const std::string digest = BERTH_TRY(run_build(client, BERTH_TRY(spec_from(flags)), style)).digest;
  if (!flags.id_file.empty()) BERTH_TRY(write_file(flags.id_file, digest, 0666));
  for (const std::string& tag : flags.push ? tags : Strings{}) BERTH_TRY(push(client, tag, style == Style::quiet));
  std::string text;
  for (const std::string& tag : tags) text += cat(ImageName::parse(tag)->full(), ' ', digest, '\n');
  return print(flags.quiet || tags.empty() ? digest + '\n' : text);
}

void add_build(const Command& parent) {
  auto& flags = parent.keep<BuildFlags>();
  BuildRequest& request = flags.request;
  const Command build = parent.add("build", "Build an image from a Dockerfile",
                                   {"build -t app:1 .", "build -t app --target test --secret id=token,src=token.txt ."},
                                   [&flags](const Client& client) { return build_image(client, flags); });
  build
      .argument("CONTEXT", flags.context, "A folder or a git repository, or - for a Dockerfile alone on standard input")
      .required();
  build.option("-t,--tag", request.tags, "NAME", "What to call the image");
  build.option("-f,--file", flags.file, "FILE", "The Dockerfile, or - for standard input (default: the context's)");
  build.option("--target", request.target, "STAGE", "Build this stage, and not the last");
  build.option("--build-arg", flags.arguments, "NAME[=VALUE]", "Set an ARG; with no value, to this shell's");
  build.option("--label", flags.labels, "KEY=VALUE", "Give the image a label");
  build.option("--platform", request.platform, "PLATFORM", "Build for this platform");
  build.option("--build-context", flags.contexts, "NAME=PLACE", "A further folder, repository or docker-image://IMAGE");
  build.option("--secret", flags.secrets, "OPTIONS", "For RUN --mount=type=secret: id=ID,src=FILE or id=ID,env=NAME");
  build.option("--ssh", flags.agents, "ID[=SOCKET]", "For RUN --mount=type=ssh; `default` is $SSH_AUTH_SOCK");
  build.flag("--no-cache", request.no_cache, "Do every step again");
  build.option("--no-cache-filter", request.no_cache_stages, "STAGE", "Do this stage's steps again");
  build.flag("--pull", request.pull, "Pull the base images again");
  build.flag("--push", flags.push, "Push the image to its registry afterwards");
  build.option("--network", request.network, "NETWORK", "For each RUN").one_of({"default", "none", "host"});
  build.option("--egress", flags.egress, "LIST", "Let RUN and ADD reach only these names and networks");
  build.option("--add-host", flags.hosts, "HOST:ADDRESS", "Add a line to each RUN's /etc/hosts");
  build.option("--backend,--runtime", request.backend, "NAME", "Run each RUN on this backend");
  build.option("--isolation", flags.isolation, "KIND", "Or on any that gives this isolation, such as vm");
  build.option("-m,--memory", flags.memory, "SIZE", "The most memory for each RUN");
  build.option("--cpus", flags.cpus, "N", "The most processor time for each RUN, in cores");
  build.option("--shm-size", flags.shm_size, "SIZE", "The size of /dev/shm");
  build.option("--ulimit", flags.ulimits, "NAME=SOFT[:HARD]", "A limit for each RUN, such as nofile=4096");
  build.option("--progress", flags.progress, "STYLE", "How to show the steps")
      .one_of({"auto", "tty", "plain", "quiet"});
  build.flag("-q,--quiet", flags.quiet, "Print only the digest, or the step that failed");
  build.option("--iidfile", flags.id_file, "FILE", "Write the digest to this file");
  build.flag("--load", flags.load, "Has no effect, since the image is always kept");
  build.option("--cache-from", flags.cache_from, "IMAGE", "Has no effect, since berth has only the node's own cache");
}

struct BuildCacheFlags {
  std::string keep, unused_for;
  bool json = false;
  bool unasked = false;  ///< Always so, and taken for the sake of scripts written for Docker.
};

Exit print_cache_use(const std::string& verb, const Json& use) {
  return print(cat(verb, use["entries"].integer(), " entries, ", format_bytes(use["bytes"].integer()), '\n'));
}

Exit prune_build_cache(const Client& client, const BuildCacheFlags& flags) {
  Query query;
  if (!flags.keep.empty())
    query.emplace_back("keep_bytes", cat(BERTH_TRY(parse_bytes(flags.keep).within("--keep-storage"))));
  if (!flags.unused_for.empty())
    query.emplace_back("unused_for_ms", cat(BERTH_TRY(parse_duration_ms(flags.unused_for).within("--unused-for"))));
  return print_cache_use("removed ", BERTH_TRY(client.call("DELETE", "/api/builds/cache", query)));
}

}  // namespace

void add_build_commands(const Command& berth) {
  add_build(berth);
  auto& flags = berth.keep<BuildCacheFlags>();
  const Command builder = berth.add_group("builder", "Show or prune the build cache", {"builder du", "builder prune"});
  builder
      .add("du", "Say how much room the build cache takes", {"builder du --json"},
           [&flags](const Client& client) -> Exit {
             const Json use = BERTH_TRY(client.call("GET", "/api/builds/cache"));
             return flags.json ? print(use.indented()) : print_cache_use("", use);
           })
      .flag("--json", flags.json, "Print an object");
  const Command prune = builder.add("prune", "Remove cached steps, contexts and cache mounts",
                                    {"builder prune", "builder prune --keep-storage 2g"},
                                    [&flags](const Client& client) { return prune_build_cache(client, flags); });
  prune.option("--keep-storage", flags.keep, "SIZE", "Keep as much of what was used last");
  prune.option("--unused-for", flags.unused_for, "TIME", "Only what has not been used for so long");
  prune.flag("-a,--all,-f,--force", flags.unasked, "Has no effect, since berth asks nothing");
}

}  // namespace berth
