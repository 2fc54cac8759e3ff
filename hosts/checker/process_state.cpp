// SPDX-License-Identifier: Apache-2.0
#include "hosts/checker/process_state.hpp"

#include <csignal>
#include <set>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::checker {

ProcessState::ProcessState() {
  note_signals();
  note_kernel_files();
  StringMap& variables = parts_["the environment"];
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry)
    variables[std::string(cut(*entry, '=').first)] = *entry;
}

void ProcessState::note_signals() {
  sigset_t blocked;
  ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action {};
    if (::sigaction(signal, nullptr, &action) != 0) continue;
    const char* known = ::sigabbrev_np(signal);
    const std::string name = known != nullptr ? cat("SIG", known) : cat("signal ", signal);
    parts_["the handling of signals"][name] =
        cat(reinterpret_cast<uintptr_t>(action.sa_handler), ' ', action.sa_flags & (SA_NOCLDWAIT | SA_NOCLDSTOP));
    parts_["the signal mask"][name] = cat(::sigismember(&blocked, signal));
  }
}

void ProcessState::note_kernel_files() {
  const std::string own = "/proc/thread-self/";
  const auto link = [&own](const std::string& name) { return read_link(AT_FDCWD, own + name).value_or(""); };
  parts_["the working folder"][""] = link("cwd");
  parts_["the root folder"][""] = link("root");
  StringMap& namespaces = parts_["the namespaces"];
  for (const std::string& kind : list_folder(own + "ns").value_or({})) namespaces[kind] = link("ns/" + kind);

  StringMap& mask = parts_["the umask"];
  StringMap& credentials = parts_["the credentials"];
  for (const std::string& line : split(read_file(own + "status").value_or(""), '\n')) {
    const std::string name(cut(line, ':').first);
    if (name == "Umask") mask[""] = line;
    if (name.starts_with("Cap") || contains(Strings{"Uid", "Gid", "Groups", "NoNewPrivs", "Seccomp"}, name))
      credentials[name] = line;
  }
  StringMap& limits = parts_["the resource limits"];
  for (const std::string& line : split(read_file(own + "limits").value_or(""), '\n'))
    limits[lower(line.substr(0, line.find("  ")))] = line;
}

Strings ProcessState::changes() const {
  constexpr size_t most_names = 4;
  Strings changed;
  for (const auto& [part, now] : ProcessState().parts_) {
    const StringMap& before = parts_.at(part);
    std::vector<std::pair<std::string, std::string>> differences;
    std::ranges::set_symmetric_difference(before, now, std::back_inserter(differences));
    std::set<std::string> distinct;
    for (const auto& [name, value] : differences) distinct.insert(name);
    if (distinct.empty()) continue;
    Strings names(distinct.begin(), distinct.end());
    names.resize(std::min(names.size(), most_names));
    const std::string more = distinct.size() > most_names ? cat(" and ", distinct.size() - most_names, " more") : "";
    changed.push_back(names.back().empty() ? part : cat(part, " (", join(names), more, ')'));
  }
  return changed;
}

}  // namespace berth::checker
