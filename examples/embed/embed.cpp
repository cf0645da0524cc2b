// A tiny compiler with tile as its back end. It turns an expression in x into a
// kernel, and prints the value and the derivative at some points:
//
//   embed 'sin(x) * (x + 2)' 0 1 2

#include "TileDialect/Compiler/Build.h"
#include "TileDialect/IR/TileOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/Format.h"

using namespace mlir;

constexpr int64_t kTileSize = 256;

namespace {
/// Parses by recursive descent, and builds ops on whole tiles as it goes. After
/// an error it gives null.
class Parser {
public:
  Parser(StringRef text, ImplicitLocOpBuilder &b, Value x)
      : text(text), rest(text), b(b), x(x) {}

  Value parse() {
    Value value = parseSum();
    return value && !rest.ltrim().empty() ? fail("an operator") : value;
  }

private:
  Value parseSum() {
    return parseChain<arith::AddFOp, arith::SubFOp>("+", "-",
                                                    &Parser::parseProduct);
  }
  Value parseProduct() {
    return parseChain<arith::MulFOp, arith::DivFOp>("*", "/",
                                                    &Parser::parseAtom);
  }

  template <typename First, typename Second>
  Value parseChain(StringRef first, StringRef second, Value (Parser::*next)()) {
    Value left = (this->*next)();
    while (left) {
      bool isFirst = take(first);
      if (!isFirst && !take(second))
        break;
      Value right = (this->*next)();
      if (!right)
        return {};
      left = isFirst ? Value(First::create(b, left, right))
                     : Value(Second::create(b, left, right));
    }
    return left;
  }

  template <typename Op>
  Value parseOperand() {
    Value operand = parseAtom();
    return operand ? Op::create(b, operand) : Value();
  }

  Value parseAtom() {
    if (take("x"))
      return x;
    if (take("-"))
      return parseOperand<arith::NegFOp>();
    if (take("sin"))
      return parseOperand<math::SinOp>();
    if (take("exp"))
      return parseOperand<math::ExpOp>();
    if (take("(")) {
      Value inner = parseSum();
      return !inner || take(")") ? inner : fail("')'");
    }
    StringRef digits = rest.take_front(rest.find_first_not_of("0123456789."));
    double number = 0;
    if (digits.empty() || digits.getAsDouble(number))
      return fail("x, a number, sin, exp or '('");
    take(digits);
    return arith::ConstantOp::create(
        b, DenseElementsAttr::get(cast<ShapedType>(x.getType()), number));
  }

  /// Also makes this the location of the ops that come next.
  bool take(StringRef token) {
    rest = rest.ltrim();
    b.setLoc(FileLineColLoc::get(b.getContext(), "expression", 1,
                                 text.size() - rest.size() + 1));
    return rest.consume_front(token);
  }

  Value fail(StringRef wanted) {
    emitError(b.getLoc()) << "expected " << wanted;
    return {};
  }

  StringRef text;
  StringRef rest;
  ImplicitLocOpBuilder &b;
  Value x;
};
} // namespace

/// Adds the kernel @f(xs, ys), in which each block does one tile.
static LogicalResult buildKernel(ModuleOp module, StringRef expression) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  Type array = MemRefType::get(ShapedType::kDynamic, b.getF64Type());
  auto kernel =
      tile::KernelOp::create(b, "f", b.getFunctionType({array, array}, {}));
  b.setInsertionPointToEnd(kernel.addEntryBlock());
  Value block = tile::BlockIdOp::create(b, 0);
  Value first = arith::MulIOp::create(
      b, block, arith::ConstantIndexOp::create(b, kTileSize));
  Value x =
      tile::LoadOp::create(b, RankedTensorType::get(kTileSize, b.getF64Type()),
                           kernel.getArgument(0), first, /*pad=*/Value());
  Value y = Parser(expression, b, x).parse();
  if (!y)
    return failure();
  tile::StoreOp::create(b, y, kernel.getArgument(1), first);
  tile::ReturnOp::create(b);
  return success();
}

int main(int argc, char **argv) {
  int64_t count = argc - 2;
  std::vector<double> xs(std::max<int64_t>(count, 0));
  bool isValid = count > 0;
  for (auto [i, x] : llvm::enumerate(xs))
    isValid &= !StringRef(argv[i + 2]).getAsDouble(x);
  if (!isValid) {
    llvm::errs() << "usage: embed EXPRESSION NUMBER...\n";
    return 1;
  }

  MLIRContext context;
  context.loadDialect<tile::TileDialect, math::MathDialect>();
  OwningOpRef<ModuleOp> program = ModuleOp::create(UnknownLoc::get(&context));
  if (failed(buildKernel(*program, argv[1])))
    return 1;
  tile::CompileOptions options;
  options.addsBackward = true;
  auto module = tile::compileAndLoad(*program, options);
  if (failed(module))
    return 1;

  std::vector<double> ys(count);
  std::vector<double> ones(count, 1);
  std::vector<double> slopes(count);
  int64_t unit = 1;
  auto view = [&](std::vector<double> &values) {
    return tilert::ArrayView{tilert::ElementType::F64,
                             {&count, 1},
                             {&unit, 1},
                             reinterpret_cast<std::byte *>(values.data())};
  };
  int64_t blocks = llvm::divideCeil(count, kTileSize);
  tilert::ArrayView grid{
      tilert::ElementType::I64, {}, {}, reinterpret_cast<std::byte *>(&blocks)};
  try {
    (*module)->launch("f", {view(xs), view(ys)}, {.grid = {blocks, 1, 1}});
    // The grid, the arguments, the cotangent of ys, and the gradient of xs.
    (*module)->launch("f_backward",
                      {grid, view(xs), view(ys), view(ones), view(slopes)});
  } catch (const tilert::Error &error) {
    llvm::errs() << error.what() << "\n";
    return 1;
  }
  for (auto [x, y, slope] : llvm::zip(xs, ys, slopes))
    llvm::outs() << llvm::format("f(%g) = %g, f'(%g) = %g\n", x, y, x, slope);
}
