tile_library(TileCompiler
  Compiler.cpp
  Executable.cpp
  Manifest.cpp
  Pipelines.cpp
  LINK TileAutodiff TileCPU TileGPU TileRuntime TileTransforms
)
