tile_library(TileGPU
  AllocateShared.cpp
  Anchors.cpp
  AssignLayouts.cpp
  Atomics.cpp
  CommonSums.cpp
  Convert.cpp
  Dialect.cpp
  Distribute.cpp
  Encodings.cpp
  FFT.cpp
  Indexed.cpp
  InsertBarriers.cpp
  KernelLowering.cpp
  LaneVectors.cpp
  Layout.cpp
  LiveRanges.cpp
  LowerHost.cpp
  LowerMath.cpp
  Matmul.cpp
  NarrowOperands.cpp
  PassDetail.cpp
  PipelinedLoops.cpp
  Pipelines.cpp
  Reduce.cpp
  Ring.cpp
  Serialize.cpp
  SharedBudget.cpp
  StageOperands.cpp
  Staging.cpp
  Tapes.cpp
  Target.cpp
  ThreadEmitter.cpp
  Threads.cpp
  TileOps.cpp
  ToNVVM.cpp
  WarpGroups.cpp
  WidenSums.cpp
  Window.cpp
  LINK TileAnalysis TileCodegen
)

set(TILE_CUDA_HOME /usr/local/cuda CACHE PATH
    "The CUDA toolkit whose libdevice is used when CUDA_HOME is not set; it need not exist")
target_compile_definitions(TileGPU PRIVATE
  TILE_LIBDEVICE="${TILE_CUDA_HOME}/nvvm/libdevice/libdevice.10.bc")
