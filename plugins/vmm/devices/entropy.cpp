#include "plugins/vmm/devices/entropy.hpp"

#include <linux/virtio_ids.h>
#include <sys/random.h>

#include <array>

namespace berth::vmm {

DeviceFacts Entropy::facts() const { return {VIRTIO_ID_RNG}; }

void Entropy::serve(std::span<Queue> queues) {
  queues[0].serve_each([](Chain& chain) -> size_t {
    std::array<char, 256> bytes{};
    const size_t count =
        std::max<ssize_t>(::getrandom(bytes.data(), std::min(bytes.size(), chain.writable.size()), 0), 0);
    chain.writable.put(bytes.data(), count);
    return count;
  });
}

}  // namespace berth::vmm
