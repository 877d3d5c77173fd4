#include "core/npy.hpp"

#include <gmock/gmock.h>

#include "support/scratch.hpp"
#include "support/tensors.hpp"

namespace anyfer::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using namespace std::string_literals;

Tensor decode(const std::string& file) { return read_npy(Scratch().write("x.npy", file)); }

std::string file_with(const std::string& header, const std::string& elements) {
  return "\x93NUMPY\x01\x00"s + static_cast<char>(header.size()) + '\0' + header + elements;
}

TEST(Npy, ReadsWhatItWritesAndRefusesEveryTruncation) {
  for (const TensorType& type : {TensorType{DType::f16, {2, 3}}, {DType::boolean, {5}}, {DType::u64, {}}}) {
    const Tensor tensor = random_tensor(type, 1);
    const std::vector<std::byte> bytes = encode_npy(tensor);
    const std::string file(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    EXPECT_TRUE(tensors_near(decode(file), tensor, 0));
    for (size_t size = 0; size < file.size(); size += 3) {
      EXPECT_THAT(error_of([&] { decode(file.substr(0, size)); }), HasSubstr("x.npy: "));
    }
  }
}

TEST(Npy, ReadsBigEndianColumnMajorArrays) {
  const std::string header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2), }\n";
  EXPECT_THAT(decode(file_with(header, "\0\1\0\3\0\2\1\0"s)).to_ints(), ElementsAre(1, 2, 3, 256));
}

TEST(Npy, NamesWhatItCannotRead) {
  const auto error_for = [](const std::string& type, const std::string& shape) {
    return error_of(
        [&] { decode(file_with("{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape, "")); });
  };
  EXPECT_THAT(error_for("'|O'", "(1,)}"), HasSubstr("'|O' is not supported"));
  EXPECT_THAT(error_for("[('a', '<f4')]", "(1,)}"), HasSubstr("structured"));
  EXPECT_THAT(error_for("'<f4'", "(1, x)}"), HasSubstr("malformed"));
  EXPECT_THAT(error_for("'<f4'", "(1000000000,)}"), HasSubstr("truncated"));
}

TEST(Npz, KeepsALeadingSlashInAName) {
  const Scratch scratch;
  write_npz(scratch.path("y.npz"), {{"/head/Concat", Tensor({DType::f32, {1}})}});
  const std::string archive = contents_of(scratch.path("y.npz"));
  EXPECT_LT(archive.find("/head/Concat.npy"), archive.rfind("/head/Concat.npy"));  // Its entry, and the directory.
}

}  // namespace
}  // namespace anyfer::testing
