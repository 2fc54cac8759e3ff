#define BOOST_DLL_USE_STD_FS
#include <boost/dll/shared_library.hpp>

#include "core/backends/library.hpp"

namespace berth {

Result<const berth_backend*> load_library(const std::string& path) {
  namespace dll = boost::dll;
  constexpr const char* entry_point = "berth_backend_v1";
  // Boost.DLL unloads in its destructor, and threads may be inside a plugin until the process ends.
  static auto& loaded = *new std::vector<dll::shared_library>();
  try {
    // The throwing form, because the other loses the loader's message.
    loaded.emplace_back(path, dll::load_mode::rtld_now | dll::load_mode::rtld_local);
  } catch (const std::exception& exception) {
    std::string_view message = exception.what();
    if (const size_t start = message.find("dlerror: "); start != std::string_view::npos) {
      message = message.substr(start + 9, message.rfind(')') - start - 9);
    }
    if (message.starts_with(path + ": ")) message.remove_prefix(path.size() + 2);
    return invalid("it cannot be loaded: ", message);
  }
  if (!loaded.back().has(entry_point)) return invalid("it does not export ", entry_point);
  return loaded.back().get<const berth_backend*()>(entry_point)();
}

}  // namespace berth
