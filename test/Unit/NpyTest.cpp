#include "Npy.h"

#include <gtest/gtest.h>

using namespace tilerun;

static std::string makeFile(const std::string &header, size_t dataBytes) {
  return std::string("\x93NUMPY\x01\x00", 8) +
         static_cast<char>(header.size()) + '\0' + header +
         std::string(dataBytes, '\2');
}

TEST(Npy, ReadsHeadersOfOtherWriters) {
  for (const char *header :
       {R"({"shape":(2,3),"fortran_order":False,"descr":"<i2"})",
        "{'descr': '=i2', 'fortran_order': False, 'shape': (2L, 3L), }\n",
        "{ 'descr' : '<i2' , 'fortran_order' : True , 'shape' : ( 2 , 3 , ) "
        "}"}) {
    llvm::Expected<Data> data =
        parseNpy(makeFile(header, 12), ElementType::I16);
    ASSERT_TRUE(static_cast<bool>(data)) << header;
    EXPECT_EQ(data->array.describe(), "2x3xi16");
  }
}

TEST(Npy, AnyNonzeroBoolIsTrue) {
  llvm::Expected<Data> data =
      parseNpy(makeFile("{'descr':'|b1','fortran_order':False,'shape':()}", 1),
               ElementType::I1);
  ASSERT_TRUE(static_cast<bool>(data));
  EXPECT_EQ(*data->array.data, std::byte{1});
}

TEST(Npy, RefusesEveryTruncation) {
  std::string file =
      makeFile("{'descr':'<f4','fortran_order':False,'shape':(2,)}", 8);
  for (size_t size = 0; size <= file.size(); ++size)
    EXPECT_EQ(llvm::errorToBool(
                  parseNpy(file.substr(0, size), ElementType::F32).takeError()),
              size < file.size());
}
