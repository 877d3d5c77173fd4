#include "support/corpus.hpp"

#include <cstdlib>
#include <filesystem>

namespace anyfer::testing {

std::string corpus_path(const std::string& relative) {
  const char* shared = std::getenv("ANYFER_SHARED");
  return std::string(shared ? shared : "../shared") + "/corpus/" + relative;
}

bool has_corpus() {
  if (std::filesystem::is_directory(corpus_path("models"))) return true;
  if (std::getenv("CI")) ADD_FAILURE() << "CI needs the corpus at " << corpus_path("");
  return false;
}

}  // namespace anyfer::testing
