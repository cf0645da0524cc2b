#include "TileDialect/Codegen/Machine.h"

#include "llvm/Analysis/RuntimeLibcallInfo.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"

namespace mlir::tile {

static constexpr bool isUsed(std::string_view name) {
  return name == "AArch64" || name == "NVPTX" || name == "X86";
}

const llvm::Target *findBackEnd(const llvm::Triple &triple) {
  [[maybe_unused]] static const bool initialized = [] {
  // Only those that can be asked for, so that a static build leaves out the
  // rest.
#define LLVM_TARGET(Name)                                                      \
  if constexpr (isUsed(#Name)) {                                               \
    LLVMInitialize##Name##TargetInfo();                                        \
    LLVMInitialize##Name##Target();                                            \
    LLVMInitialize##Name##TargetMC();                                          \
  }
#include "llvm/Config/Targets.def"
#define LLVM_ASM_PRINTER(Name)                                                 \
  if constexpr (isUsed(#Name))                                                 \
    LLVMInitialize##Name##AsmPrinter();
#include "llvm/Config/AsmPrinters.def"
    return true;
  }();
  std::string error;
  return llvm::TargetRegistry::lookupTarget(triple, error);
}

void runPasses(llvm::Module &module, llvm::TargetMachine &machine,
               llvm::StringRef pipeline) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager cycles;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(cycles);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, cycles, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

/// With AVX-512, LLVM 22 merges a truncation into a masked store. If it then
/// sees that only one lane is set, it stores that lane at its old width, over
/// the next element. So it must not see the masks of such stores.
static void hideStoreMask(llvm::IntrinsicInst &store) {
  llvm::Type *element = store.getArgOperand(0)->getType()->getScalarType();
  llvm::Value *mask = store.getArgOperand(2);
  unsigned lanes = mask->getType()->getPrimitiveSizeInBits();
  if (!llvm::isa<llvm::Constant>(mask) || !element->isIntegerTy() ||
      element->isIntegerTy(64))
    return;
  llvm::IRBuilder<> b(&store);
  llvm::Type *word = b.getInt64Ty();
  auto *identity = llvm::InlineAsm::get(
      llvm::FunctionType::get(word, word, /*isVarArg=*/false), "", "=r,0",
      /*hasSideEffects=*/false);
  llvm::Value *bits = b.CreateBitCast(mask, b.getIntNTy(lanes));
  llvm::Value *zero = b.CreateZExtOrTrunc(b.CreateCall(identity, b.getInt64(0)),
                                          bits->getType());
  store.setArgOperand(2,
                      b.CreateBitCast(b.CreateOr(bits, zero), mask->getType()));
}

void cleanUp(llvm::Module &module, llvm::TargetMachine &machine) {
  runPasses(module, machine,
            "function(sroa,early-cse<memssa>,lower-expect,"
            "instcombine<no-verify-fixpoint>,simplifycfg,"
            "loop-mssa(loop-rotate,licm),gvn,"
            "instcombine<no-verify-fixpoint>,simplifycfg,adce)");
  if (!machine.getTargetTriple().isX86() ||
      !machine.getMCSubtargetInfo()->checkFeatures("+avx512f"))
    return;
  for (llvm::Function &function : module)
    if (function.getIntrinsicID() == llvm::Intrinsic::masked_store)
      for (llvm::User *store : function.users())
        hideStoreMask(*llvm::cast<llvm::IntrinsicInst>(store));
}

/// `addPassesToEmitFile` without the machine scheduler, which spills registers
/// and bunches prefetches to hide latencies that x86 processors hide anyway.
/// LLVM's option for this is global, and so would reach an embedding compiler.
static bool addUnscheduledPasses(llvm::legacy::PassManager &passes,
                                 llvm::TargetMachine &machine,
                                 llvm::raw_pwrite_stream &os,
                                 llvm::CodeGenFileType type) {
  auto *code = new llvm::MachineModuleInfoWrapperPass(&machine);
  llvm::TargetPassConfig *config = machine.createPassConfig(passes);
  config->setDisableVerify(true);
  config->disablePass(&llvm::MachineSchedulerID);
  passes.add(config);
  passes.add(code);
  passes.add(new llvm::TargetLibraryInfoWrapperPass(machine.getTargetTriple()));
  passes.add(new llvm::RuntimeLibraryInfoWrapper(machine.getTargetTriple()));
  if (config->addISelPasses())
    return true;
  config->addMachinePasses();
  config->setInitialized();
  if (machine.addAsmPrinter(passes, os, nullptr, type,
                            code->getMMI().getContext()))
    return true;
  passes.add(llvm::createFreeMachineFunctionPass());
  return false;
}

std::string emitFile(llvm::Module &module, llvm::TargetMachine &machine,
                     llvm::CodeGenFileType type) {
  llvm::SmallString<0> buffer;
  llvm::raw_svector_ostream os(buffer);
  llvm::legacy::PassManager passes;
  [[maybe_unused]] bool isUnable =
      machine.getTargetTriple().isX86()
          ? addUnscheduledPasses(passes, machine, os, type)
          : machine.addPassesToEmitFile(passes, os, nullptr, type);
  assert(!isUnable);
  passes.run(module);
  return std::string(buffer);
}

} // namespace mlir::tile
