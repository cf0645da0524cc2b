add_executable(tile-opt tile-opt.cpp)
target_link_libraries(tile-opt PRIVATE TileCompiler)
