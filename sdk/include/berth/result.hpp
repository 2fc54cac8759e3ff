// SPDX-License-Identifier: Apache-2.0
// Errors as values.
#pragma once

#include <berth/backend.h>

#include <cerrno>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

namespace berth {

/// The ABI's statuses, less BERTH_OK.
enum class Status : berth_status {
  failed = BERTH_FAILED,
  invalid = BERTH_INVALID,
  not_found = BERTH_NOT_FOUND,
  conflict = BERTH_CONFLICT,
  unsupported = BERTH_UNSUPPORTED,
  unavailable = BERTH_UNAVAILABLE,
  timed_out = BERTH_TIMED_OUT,
  cancelled = BERTH_CANCELLED,
};

inline Status status_from(berth_status status) {
  return status >= BERTH_FAILED && status <= BERTH_CANCELLED ? static_cast<Status>(status) : Status::failed;
}

/// Joins strings, characters and integers.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  const auto add = [&text]<class Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part> && !std::is_same_v<Part, char>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (add(parts), ...);
  return text;
}

/// Why something failed, where a caller has to know more than the status. Declare each as an `inline constexpr` beside
/// the code that reports it. Causes are told apart by identity.
struct Cause {
  std::string_view name;
};

/// One line that says what was being done, to what, and if possible what to do next.
struct Error {
  Status status = Status::failed;
  std::string message;
  // These two do not cross the ABI.
  int system_code = 0;  ///< The errno behind it, if any.
  const Cause* cause = nullptr;

  [[nodiscard]] bool is(const Cause& other) const { return cause == &other; }
  [[nodiscard]] Error because(const Cause& why) const { return {status, message, system_code, &why}; }

  template <class... Parts>
  [[nodiscard]] Error within(const Parts&... context) const {
    return {status, cat(context..., ": ", message), system_code, cause};
  }
};

template <class... Parts>
Error fail(Status status, const Parts&... parts) {
  return {status, cat(parts...)};
}

template <class... Parts>
Error invalid(const Parts&... parts) {
  return fail(Status::invalid, parts...);
}

/// "cannot ACTION: CAUSE", from errno.
template <class... Parts>
Error cannot(const Parts&... action) {
  const int code = errno;
  return {Status::failed, cat("cannot ", action..., ": ", std::strerror(code)), code};
}

template <class T = void>
class [[nodiscard]] Result {
 public:
  template <class From = T>
  Result(From&& value) requires std::is_convertible_v<From, T>  // NOLINT(bugprone-forwarding-reference-overload)
      : state_(std::in_place_index<0>, std::forward<From>(value)) {}
  Result(Error error) : state_(std::in_place_index<1>, std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() { return std::get<0>(state_); }
  const T& operator*() const { return std::get<0>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  [[nodiscard]] const Error& error() const { return std::get<1>(state_); }
  T take() { return std::move(**this); }
  T value_or(T fallback) { return *this ? take() : std::move(fallback); }

  /// Puts `context` in front of the error's message.
  template <class... Parts>
  Result within(const Parts&... context) && {
    if (!*this) return error().within(context...);
    return std::move(*this);
  }

 private:
  std::variant<T, Error> state_;
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : error_(std::move(error)) {}

  explicit operator bool() const { return !error_; }
  [[nodiscard]] const Error& error() const { return error_.value(); }
  void take() const {}

  template <class... Parts>
  Result within(const Parts&... context) && {
    if (error_) return error_->within(context...);
    return {};
  }

 private:
  std::optional<Error> error_;
};

}  // namespace berth

/// The value of a Result, or else returns its error from the enclosing function.
#define BERTH_TRY(...)                            \
  __extension__({                                 \
    auto berth_tried = (__VA_ARGS__);             \
    if (!berth_tried) return berth_tried.error(); \
    berth_tried.take();                           \
  })
