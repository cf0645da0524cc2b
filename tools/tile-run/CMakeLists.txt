# A library, so that the unit tests can link all but the driver.
tile_library(TileRunSupport
  Arguments.cpp
  Elements.cpp
  GradientCheck.cpp
  GuardPages.cpp
  Npy.cpp
  OutputFile.cpp
  Report.cpp
  LINK TileRuntime
)
target_include_directories(TileRunSupport PUBLIC .)

add_executable(tile-run Options.cpp Run.cpp Runner.cpp Tune.cpp tile-run.cpp)
target_link_libraries(tile-run PRIVATE TileCompiler TileRunSupport)
add_dependencies(tile-run TileEmulator)
