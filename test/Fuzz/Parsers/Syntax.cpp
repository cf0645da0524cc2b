// libFuzzer target: a program that parses must print as one that parses too.

#include "TileDialect/Compiler/Pipelines.h"
#include "TileDialect/Compiler/Text.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;

static std::unique_ptr<MLIRContext> makeContext() {
  DialectRegistry registry;
  tile::registerTileDialects(registry);
  auto context =
      std::make_unique<MLIRContext>(registry, MLIRContext::Threading::DISABLED);
  context->getDiagEngine().registerHandler([](Diagnostic &) {});
  return context;
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const char *bytes, size_t size) {
  // A context is slow to make, and keeps every type and attribute it has seen.
  static std::unique_ptr<MLIRContext> context;
  static int64_t runs = 0;
  if (runs++ % 10000 == 0)
    context = makeContext();

  std::unique_ptr<llvm::MemoryBuffer> text =
      tile::prepareText({StringRef(bytes, size), "input"}, llvm::nulls());
  if (!text || isBytecode(*text))
    return -1;
  auto program = parseSourceString<ModuleOp>(text->getBuffer(), context.get());
  if (!program)
    return 0;
  std::string printed;
  llvm::raw_string_ostream(printed) << *program;
  if (!parseSourceString<ModuleOp>(printed, context.get()))
    std::abort();
  return 0;
}
