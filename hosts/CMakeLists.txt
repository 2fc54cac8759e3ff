berth_add_helper(berth-keeper STATIC keeper/keeper.cpp keeper/main.cpp keeper/relay.cpp keeper/workload.cpp)
target_link_libraries(berth-keeper PRIVATE berth_keeper)

berth_add_helper(berth-plugin-runner runner/main.cpp)
target_link_libraries(berth-plugin-runner PRIVATE berth_backends)
