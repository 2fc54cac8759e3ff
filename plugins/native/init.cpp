// berth-init: the launcher, and the PID 1, of the native backend's containers.
#include "plugins/common/launcher.hpp"

int main(int argc, char** argv) { return berth::container::run_launcher({argv + 1, argv + argc}); }
