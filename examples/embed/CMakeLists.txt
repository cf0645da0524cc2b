cmake_minimum_required(VERSION 4.4)
# MLIR's package needs C too.
project(embed LANGUAGES C CXX)

find_package(TileDialect REQUIRED)
add_executable(embed embed.cpp)
target_link_libraries(embed PRIVATE TileDialect::Compiler)
