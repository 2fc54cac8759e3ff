#pragma once

namespace berth {

/// Linking, reading the file and setting libraries up touch most pages of every library, and few are needed again.
/// Those that are come back from the disk, once. The kernel leaves alone any that another process has mapped.
void page_out_code();

}  // namespace berth
