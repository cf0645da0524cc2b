#include "TileDialect/Compiler/Executable.h"

#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/ExecutionUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

namespace mlir::tile {

namespace orc = llvm::orc;

/// Offers the module what a linker would: the runtime and the math libraries.
static llvm::Error defineSymbols(orc::LLJIT &jit, const cpu::Target &target) {
  orc::SymbolMap runtime;
#define TILE_DEFINE(function)                                                  \
  runtime[jit.mangleAndIntern(#function)] =                                    \
      orc::ExecutorSymbolDef::fromPtr(&(function))
  TILE_DEFINE(tileRtAlloc);
  TILE_DEFINE(tileRtAreDisjoint);
  TILE_DEFINE(tileRtAwaitTurn);
  TILE_DEFINE(tileRtCopy);
  TILE_DEFINE(tileRtFail);
  TILE_DEFINE(tileRtFailed);
  TILE_DEFINE(tileRtFill);
  TILE_DEFINE(tileRtFree);
  TILE_DEFINE(tileRtGlobal);
  TILE_DEFINE(tileRtLaneTapes);
  TILE_DEFINE(tileRtLaunch);
  TILE_DEFINE(tileRtLaunchKernel);
  TILE_DEFINE(tileRtLaunchSums);
  TILE_DEFINE(tileRtLock);
  TILE_DEFINE(tileRtPop);
  TILE_DEFINE(tileRtPush);
  TILE_DEFINE(tileRtRead);
  TILE_DEFINE(tileRtScratch);
  TILE_DEFINE(tileRtSettle);
  TILE_DEFINE(tileRtUnlock);
#undef TILE_DEFINE
  orc::JITDylib &library = jit.getMainJITDylib();
  if (llvm::Error error = library.define(orc::absoluteSymbols(runtime)))
    return error;
  for (const char *name :
       {target.triple.isX86() ? "libmvec.so.1" : "libsleefgnuabi.so.3",
        "libm.so.6", "libgcc_s.so.1"}) {
    auto generator = orc::DynamicLibrarySearchGenerator::Load(name, '\0');
    if (!generator)
      return generator.takeError();
    library.addGenerator(std::move(*generator));
  }
  return llvm::Error::success();
}

llvm::Expected<Executable> Executable::load(const Compilation &module) {
  if (!module.target.runsOnHost())
    return llvm::createStringError("this machine cannot run code for " +
                                   module.target.triple.getArchName() + " " +
                                   module.target.cpu);
  auto jit = orc::LLJITBuilder()
                 .setLinkProcessSymbolsByDefault(false)
                 .setPlatformSetUp(orc::setUpInactivePlatform)
                 .create();
  if (!jit)
    return jit.takeError();
  if (llvm::Error error = defineSymbols(**jit, module.target))
    return error;
  if (llvm::Error error = (*jit)->addObjectFile(
          llvm::MemoryBuffer::getMemBufferCopy(module.output)))
    return error;
  Executable executable;
  executable.jit = std::move(*jit);
  return executable;
}

llvm::Expected<TileEntry>
Executable::lookup(const tilert::EntryPoint &entry) const {
  auto address = jit->lookup(TILE_ENTRY_PREFIX + entry.name);
  if (!address)
    return address.takeError();
  return address->toPtr<TileEntry>();
}

llvm::Expected<tilert::cuda::Module> Executable::loadOnto(
    const std::shared_ptr<tilert::cuda::Device> &device) const {
  auto ptx = jit->lookup(TILE_PTX_SYMBOL);
  if (!ptx) {
    llvm::consumeError(ptx.takeError());
    return llvm::createStringError("this module is not for a GPU");
  }
  try {
    return tilert::cuda::Module(
        device, ptx->toPtr<const char *>(),
        llvm::cantFail(jit->lookup(TILE_KERNELS_SYMBOL)).toPtr<TileKernel *>());
  } catch (const tilert::cuda::Error &error) {
    return llvm::createStringError(Twine(error.what()));
  }
}

} // namespace mlir::tile
