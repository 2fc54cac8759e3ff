#include "core/store/store.hpp"

#include <future>

namespace berth {

Result<> Store::commit(Changes changes) {
  const auto outcome = std::make_shared<std::promise<Result<>>>();
  write(std::move(changes), [outcome](Result<> written) { outcome->set_value(std::move(written)); });
  return outcome->get_future().get();
}

}  // namespace berth
