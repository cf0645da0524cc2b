// From the LLVM and NVVM dialects to PTX.

#include "TileDialect/Codegen/Machine.h"
#include "TileDialect/GPU/Dialect.h"
#include "TileDialect/GPU/Target.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::tile::device {

static bool isLibraryFunction(const llvm::Function &function) {
  return function.getName().starts_with("__nv_");
}

std::string findLibdevice(const std::string &chosen) {
  if (!chosen.empty())
    return chosen;
  if (std::optional<std::string> home = llvm::sys::Process::GetEnv("CUDA_HOME"))
    return *home + "/nvvm/libdevice/libdevice.10.bc";
  return TILE_LIBDEVICE;
}

static LogicalResult linkLibdevice(Location loc, llvm::Module &code,
                                   const std::string &path) {
  if (llvm::none_of(code, isLibraryFunction))
    return success();
  llvm::SMDiagnostic error;
  std::unique_ptr<llvm::Module> library =
      llvm::getLazyIRFileModule(path, error, code.getContext());
  if (!library)
    return emitError(loc) << "math functions on a GPU need NVIDIA's libdevice, "
                          << "but " << path << " cannot be read ("
                          << error.getMessage()
                          << "); set CUDA_HOME to a CUDA toolkit";
  library->setTargetTriple(code.getTargetTriple());
  library->setDataLayout(code.getDataLayout());
  llvm::StringSet<> own;
  for (const llvm::GlobalValue &value : code.global_values())
    if (!value.isDeclaration())
      own.insert(value.getName());
  if (llvm::Linker::linkModules(code, std::move(library),
                                llvm::Linker::LinkOnlyNeeded) ||
      llvm::any_of(code, [](const llvm::Function &function) {
        return isLibraryFunction(function) && function.isDeclaration();
      }))
    return emitError(loc) << path << " is not NVIDIA's libdevice";
  for (llvm::GlobalValue &value : code.global_values())
    if (!value.isDeclaration() && !own.contains(value.getName()) &&
        !value.hasAppendingLinkage())
      value.setLinkage(llvm::GlobalValue::InternalLinkage);
  return success();
}

/// A copy of a long function for each register of a tile would take long to
/// compile, and would not fit in the instruction cache.
static void limitInlining(llvm::Module &code) {
  constexpr size_t kLongFunction = 60;
  constexpr size_t kMostCopied = 4000;
  for (llvm::Function &function : code) {
    size_t size = function.getInstructionCount();
    if (isLibraryFunction(function) && size > kLongFunction &&
        size * function.getNumUses() > kMostCopied) {
      function.removeFnAttr(llvm::Attribute::AlwaysInline);
      function.addFnAttr(llvm::Attribute::NoInline);
    }
  }
}

static TileKernel describe(LLVM::LLVMFuncOp function) {
  auto get = [&](StringRef name) {
    return static_cast<int32_t>(getNumber(function, name));
  };
  TileKernel kernel{{},
                    get(kThreadsAttrName),
                    get(kSharedBytesAttrName),
                    get(kTapesAttrName),
                    get(kCanFailAttrName),
                    get(kTeamsAttrName)};
  llvm::copy(function.getName().take_front(sizeof kernel.name - 1),
             kernel.name);
  return kernel;
}

FailureOr<DeviceCode> serialize(ModuleOp module, const Target &target,
                                const SerializeOptions &options) {
  Location loc = UnknownLoc::get(module.getContext());
  llvm::Triple triple("nvptx64-nvidia-cuda");
  const llvm::Target *backEnd = findBackEnd(triple);
  if (!backEnd)
    return emitError(loc, "this build of LLVM has no NVPTX back end");
  if (!llvm::hasSingleElement(module.getOps<gpu::GPUModuleOp>()))
    return emitError(loc, "expected one gpu.module");
  OwningOpRef<gpu::GPUModuleOp> source =
      *module.getOps<gpu::GPUModuleOp>().begin();
  source.get()->remove();
  DeviceCode result;
  for (auto function : source->getOps<LLVM::LLVMFuncOp>())
    if (function->hasAttr(kThreadsAttrName))
      result.kernels.push_back(describe(function));
  result.kernels.emplace_back();

  std::unique_ptr<llvm::TargetMachine> machine(backEnd->createTargetMachine(
      triple, target.name, target.features, {}, std::nullopt));
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(*source, context);
  if (!code)
    return failure();
  code->setTargetTriple(triple);
  code->setDataLayout(machine->createDataLayout());
  if (failed(linkLibdevice(loc, *code, findLibdevice(options.libdevice))))
    return failure();
  if (options.verifies && llvm::verifyModule(*code, &llvm::errs()))
    return emitError(loc, "the LLVM module is not valid");
  // Threads that diverge gain nothing from a table, and the emulator has none.
  for (llvm::Function &function : *code)
    function.addFnAttr("no-jump-tables", "true");
  runPasses(*code, *machine, "nvvm-reflect,function(simplifycfg)");
  limitInlining(*code);
  runPasses(*code, *machine, "always-inline,globaldce");
  cleanUp(*code, *machine);
  if (options.stopsAtLLVM)
    llvm::raw_string_ostream(result.text) << *code;
  else
    result.text =
        emitFile(*code, *machine, llvm::CodeGenFileType::AssemblyFile);
  return result;
}

} // namespace mlir::tile::device
