// SPDX-License-Identifier: Apache-2.0
#include "core/backends/trace.hpp"

#include <algorithm>
#include <mutex>
#include <set>

#include "internal/base64.hpp"
#include "support/text.hpp"

namespace berth::backends {
namespace {

constexpr std::string_view hidden_mark = "***";
/// A listing of many instances is the longest, and may come ten times a second.
constexpr size_t max_traced_bytes = 8192;
/// A shorter value, such as "1" or "true", turns up inside other words by chance.
constexpr size_t min_embedded_secret = 6;

using Secrets = std::set<std::string>;

/// Copies `json` with `change(key, string)` in place of each string that is somewhere under one of `keys`.
Json with_strings_changed(const Json& json, const Strings& keys, const auto& change, std::string_view under = {}) {
  if (under.empty() && contains(keys, json.key())) under = json.key();
  if (json.type() == BERTH_JSON_STRING && !under.empty()) return change(under, json);
  if (json.size() == 0) return json;
  Json copy;
  for (const Json& child : json) {
    Json changed = with_strings_changed(child, keys, change, under);
    json.type() == BERTH_JSON_ARRAY ? copy.append(std::move(changed)) : copy.put(child.key(), std::move(changed));
  }
  return copy;
}

/// Hides the fields that hold secrets, and adds their values to `found`.
Json without_secret_fields(const Json& json, Secrets& found) {
  const auto note = [&found](const std::string& secret) {
    if (secret.empty()) return;
    const std::string quoted = Json(secret).text();
    found.insert({secret, quoted.substr(1, quoted.size() - 2)});
  };
  const auto hide = [&note](std::string_view field, const Json& text) {
    if (const auto [name, value] = cut(text.string(), '='); field == "env" && text.key().empty() && value) {
      note(std::string(*value));
      return cat(name, '=', hidden_mark);
    }
    note(text.string());
    if (field == "content_b64") note(std::string(trim(base64_decode(text.string()).value_or({}))));
    return std::string(hidden_mark);
  };
  return with_strings_changed(json, {"env", "content_b64", "credentials"}, hide);
}

/// For text that a backend composes, such as a launcher's arguments or an error, and may have copied a secret into.
std::string without_secrets(const std::string& text, const Secrets& secrets) {
  const auto in_word = [&text](size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  std::vector<bool> hidden(text.size());
  for (const std::string& secret : secrets) {
    for (size_t at = text.find(secret); at != std::string::npos; at = text.find(secret, at + 1)) {
      if (secret.size() < min_embedded_secret && (in_word(at - 1) || in_word(at + secret.size()))) continue;
      std::fill_n(hidden.begin() + static_cast<ptrdiff_t>(at), secret.size(), true);
    }
  }
  std::string shown;
  for (size_t at = 0; at < text.size(); ++at) {
    if (!hidden[at]) shown += text[at];
    if (hidden[at] && (at == 0 || !hidden[at - 1])) shown += hidden_mark;
  }
  return shown;
}

std::string shortened(std::string text) {
  if (text.size() <= max_traced_bytes) return text;
  return cat(text.substr(0, max_traced_bytes), "... (", text.size(), " bytes in all)");
}

std::string milliseconds_since(Deadline::Clock::time_point start) {
  const auto tenths = (Deadline::Clock::now() - start) / std::chrono::microseconds(100);
  return cat(tenths / 10, '.', tenths % 10, " ms");
}

std::string_view status_name(Status status) {
  constexpr std::array<std::string_view, 8> known{"failed",      "invalid",     "not_found", "conflict",
                                                  "unsupported", "unavailable", "timed_out", "cancelled"};
  return known.at(static_cast<size_t>(status) - BERTH_FAILED);
}

}  // namespace

class CallTrace::Recorder {
 public:
  Recorder(std::string backend, Sink sink) : backend_(std::move(backend)), sink_(std::move(sink)) {}

  Result<Json> record(std::string_view kind, const std::string& name, const Json& request,
                      const std::function<Result<Json>()>& run) {
    std::unique_lock lock(mutex_);
    const int64_t number = ++last_number_;
    const std::string head = cat("backend ", backend_, ": trace #", number, ": ", kind, ' ', name);
    const std::string asked = shown(request, number);
    lock.unlock();
    sink_(cat(head, ' ', asked));

    const auto start = Deadline::Clock::now();
    auto outcome = run();
    const std::string time = milliseconds_since(start);

    lock.lock();
    const std::string answered =
        outcome ? shown(*outcome, number) : shortened(without_secrets(outcome.error().message, all_secrets()));
    secrets_.erase(number);
    lock.unlock();
    sink_(cat(head, " -> ", outcome ? "ok" : status_name(outcome.error().status), " in ", time, ": ", answered));
    return outcome;
  }

 private:
  [[nodiscard]] Secrets all_secrets() const {
    Secrets all;
    for (const auto& [number, secrets] : secrets_) all.insert(secrets.begin(), secrets.end());
    return all;
  }

  std::string shown(const Json& json, int64_t number) {
    const Json plain = without_secret_fields(json, secrets_[number]);
    const auto hide = [all = all_secrets()](std::string_view /*field*/, const Json& text) {
      return without_secrets(text.string(), all);
    };
    return shortened(with_strings_changed(plain, {"argv", "message"}, hide).text());
  }

  const std::string backend_;
  const Sink sink_;
  std::mutex mutex_;
  int64_t last_number_ = 0;
  std::map<int64_t, Secrets> secrets_;  ///< Of each call in progress.
};

class CallTrace::TracedPlugin : public Plugin {
 public:
  TracedPlugin(std::unique_ptr<Plugin> plugin, std::shared_ptr<Recorder> recorder)
      : plugin_(std::move(plugin)), recorder_(std::move(recorder)) {}

  Result<Json> call(const std::string& operation, const Json& request, const Deadline& deadline) override {
    return recorder_->record("operation", operation, request,
                             [&] { return plugin_->call(operation, request, deadline); });
  }
  void give_up() override { plugin_->give_up(); }
  std::optional<Effort> effort() override { return plugin_->effort(); }

 private:
  const std::unique_ptr<Plugin> plugin_;
  const std::shared_ptr<Recorder> recorder_;
};

CallTrace::CallTrace(std::string backend, bool enabled, Sink sink)
    : recorder_(enabled ? std::make_shared<Recorder>(std::move(backend), std::move(sink)) : nullptr) {}

std::unique_ptr<Plugin> CallTrace::of_operations(std::unique_ptr<Plugin> plugin) const {
  if (!recorder_) return plugin;
  return std::make_unique<TracedPlugin>(std::move(plugin), recorder_);
}

NamedCall CallTrace::of_services(NamedCall services) const {
  if (!recorder_) return services;
  return [recorder = recorder_, services = std::move(services)](const std::string& name, const Json& request,
                                                                const Deadline& deadline) {
    return recorder->record("service", name, request, [&] { return services(name, request, deadline); });
  };
}

}  // namespace berth::backends
