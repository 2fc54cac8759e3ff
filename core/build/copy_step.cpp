// SPDX-License-Identifier: Apache-2.0
// COPY, ADD and WORKDIR. They need no container: each writes its layer from the files that it reads.
#include "core/build/agent_socket.hpp"
#include "core/build/context/folder_tree.hpp"
#include "core/build/context/git.hpp"
#include "core/build/dockerfile/copy_instruction.hpp"
#include "core/build/dockerfile/file_mode.hpp"
#include "core/build/fetch.hpp"
#include "core/build/layer_stack.hpp"
#include "core/build/new_layer.hpp"
#include "core/build/steps.hpp"
#include "support/text.hpp"

namespace berth::build {
namespace {

/// Makes a layer with `fill`, over the step's lower snapshot or, if it is `independent`, as if there were none.
Result<StepOutcome> make_layer(const StepWork& work, const std::string& owner, const std::string& mode,
                               bool independent, const std::function<Result<>(NewLayer&)>& fill) {
  Session& session = work.session;
  const auto lower = BERTH_TRY(tree_of(session.images, work.lower));
  const ListedTree nothing;
  Strings unknown;
  const auto found = owner.empty() ? std::nullopt : std::optional(BERTH_TRY(find_owner(*lower, owner, unknown)));
  for (const std::string& name : unknown)
    work.report.print(cat("warning: the image has no user or group ", quote(name), ", so root is used\n"),
                      StepState::errors);
  NewLayer layer(independent ? nothing : *lower, found, mode);
  BERTH_TRY(fill(layer));
  if (layer.is_empty()) return StepOutcome{work.lower};
  return StepOutcome{BERTH_TRY(add_layer(session.images, work.lower, [&](const PieceSink& send) {
    return layer.write(session.plan.epoch, [&](std::string_view piece) -> Result<> {
      BERTH_TRY(session.deadline().pause({}));
      return send(piece);
    });
  }))};
}

class Copier {
 public:
  Copier(StepWork& work, const CopyStep& copy) : work_(work), copy_(copy) {}

  Result<StepOutcome> run() {
    filter_ = BERTH_TRY(PathFilter::of(copy_.excludes));
    Strings key{"sources", to_json(copy_).text(), to_json(copy_.excludes).text()};
    for (const CopySource& source : copy_.sources) {
      const std::string version = BERTH_TRY(version_of(source));
      if (version.empty()) return by_content();
      key.push_back(version);
    }
    return work_.remembered(key, [this] { return by_content(); });
  }

 private:
  /// What stands for all of a source's files, where that can be known without reading them.
  Result<std::string> version_of(const CopySource& source) {
    if (source.text) return to_json(*source.text).text();
    if (source.git) return "";
    std::string version = source.url.empty() ? BERTH_TRY(work_.source_of(copy_.origin)).version : copy_.checksum;
    if (version.empty() && !source.url.empty()) {
      BERTH_TRY(on_network([&] {
        version = version_at(source.url, session_.deadline());
        return Result<>();
      }));
    }
    return version.empty() ? "" : cat(version, ' ', source.path, source.url);
  }

  /// As on Docker, the administrator's fetches are the daemon's own, unless the build limits them.
  Result<> on_network(const std::function<Result<>()>& work) {
    const BuildRequest& request = session_.request;
    return session_.is_confined || request.egress ? session_.runner.on_job_network(request.egress, work) : work();
  }

  Result<Selection> select_text(const InlineFile& text) {
    FileEntry entry{{S_IFREG | 0644, 0, 0, 0, {std::time(nullptr), 0}}, std::ssize(text.content)};
    entry.file = BERTH_TRY(scratch_.new_path());
    BERTH_TRY(write_file(entry.file, text.content));
    const std::string name = base_name(text.name);
    if (name.empty() || name == "." || name == "..") return invalid(quote(text.name), " is not a name for a file");
    return Selection{name, std::move(entry)};
  }

  Result<Selection> select_repository(const GitSource& source) {
    Strings environment = session_.plan.proxy_env;
    std::unique_ptr<AgentSocket> agent;
    if (contains(session_.request.agents, "default")) {
      const std::string path = BERTH_TRY(scratch_.new_path());
      agent = BERTH_TRY(AgentSocket::open(session_.requester, "default", path));
      environment.push_back("SSH_AUTH_SOCK=" + path);
    }
    const std::string folder = BERTH_TRY(scratch_.new_folder());
    const std::string part = BERTH_TRY(check_out(source, copy_.checksum, folder, environment, session_.deadline()));
    Selection selection = BERTH_TRY(select_path(FolderTree(part, FolderTree::Owners::root), {}, filter_));
    // Whatever the daemon's umask.
    selection.top.attributes.mode = S_IFDIR | 0755;
    for (SelectedEntry& it : selection.below)
      if (!it.entry.is_link()) it.entry.attributes.mode = BERTH_TRY(change_mode(it.entry.attributes.mode, "a=rX,u+w"));
    return selection;
  }

  Result<> fetch(const CopySource& source) {
    const auto fetched = on_network([&]() -> Result<> {
      selections_.push_back(
          BERTH_TRY(source.git ? select_repository(*source.git)
                               : download(source.url, copy_.checksum, scratch_, most_bytes_, session_.deadline())));
      selections_.back().may_unpack = !source.git && copy_.unpacks_downloads;
      return {};
    });
    const std::string address = without_passwords(source.git ? source.git->repository : source.url);
    return fetched ? fetched : fetched.error().within("cannot fetch ", printable(address));
  }

  Result<> select_files(const FileTree& tree, const std::string& pattern) {
    if (copy_.parents) {
      selections_.push_back(BERTH_TRY(select_with_parents(tree, pattern, filter_)));
      return {};
    }
    for (Selection& selection : BERTH_TRY(select_matches(tree, pattern, filter_)))
      selections_.emplace_back(std::move(selection)).may_unpack = copy_.unpacks_files;
    return {};
  }

  Result<> select(const CopySource& source) {
    if (source.text) selections_.push_back(BERTH_TRY(select_text(*source.text)));
    if (source.path.empty()) return source.text ? Result<>() : fetch(source);
    const Source from = BERTH_TRY(work_.source_of(copy_.origin));
    auto selected = select_files(*from.tree, source.path);
    if (selected || selected.error().status != Status::not_found) return selected;
    return invalid(selected.error().message, " in ", from.title);
  }

  Result<StepOutcome> by_content() {
    Digester digester;
    for (const CopySource& source : copy_.sources) BERTH_TRY(select(source));
    for (const Selection& selection : selections_) BERTH_TRY(add_to_digest(digester, selection));
    return work_.remembered({"files", to_json(copy_).text(), digester.finish()}, [this] {
      return make_layer(work_, copy_.owner, copy_.mode, copy_.link, std::bind_front(&Copier::place, this));
    });
  }

  Result<> place(NewLayer& layer) {
    for (const Selection& selection : selections_) {
      const auto unpacked = selection.may_unpack ? BERTH_TRY(unpack_archive(selection.top, scratch_, most_bytes_)
                                                                 .within("cannot unpack ", quote(selection.name)))
                                                 : std::nullopt;
      BERTH_TRY(layer.place(unpacked ? *unpacked : selection, copy_.destination));
    }
    return {};
  }

  StepWork& work_;
  const CopyStep& copy_;
  Session& session_ = work_.session;
  const int64_t most_bytes_ = session_.images.content().max_layer_bytes();
  ScratchFolder scratch_{session_.images.scratch()};
  PathFilter filter_;
  std::vector<Selection> selections_;
};

}  // namespace

Result<std::shared_ptr<const FileTree>> tree_of(images::Images& images, const Snapshot& snapshot) {
  const auto both = std::make_shared<std::pair<Snapshot, std::optional<LayerStack>>>(snapshot, std::nullopt);
  return std::shared_ptr<const FileTree>(
      both, &both->second.emplace(BERTH_TRY(images.layers(snapshot->manifest.digest)).folders));
}

Result<StepOutcome> carry_out(StepWork& work, const CopyStep& copy) { return Copier(work, copy).run(); }

Result<StepOutcome> carry_out(StepWork& work, const FolderStep& folder) {
  return work.remembered({"folder", to_json(folder).text()}, [&] {
    return make_layer(work, folder.owner, {}, false, [&folder](NewLayer& layer) -> Result<> {
      BERTH_TRY(layer.make_folder(folder.path, {std::time(nullptr), 0}));
      return {};
    });
  });
}

}  // namespace berth::build
