import os

import lit.formats

config.name = "tile"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.test_source_root = os.path.dirname(__file__)
config.substitutions.append(("%examples", os.path.join(config.test_source_root, "..", "examples")))
config.environment["TILE_CACHE_DIR"] = ""
config.environment["PATH"] = os.pathsep.join([config.tile_bin, config.llvm_bin, os.environ["PATH"]])
