# Only scripts/bench builds this.
add_executable(fma-peak EXCLUDE_FROM_ALL fma_peak.cpp dot_products.cpp)
target_compile_options(fma-peak PRIVATE -O2 -march=native -ffp-contract=fast)
target_link_libraries(fma-peak PRIVATE Threads::Threads)
set_target_properties(fma-peak PROPERTIES UNITY_BUILD OFF RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
