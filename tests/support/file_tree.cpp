#include "support/file_tree.hpp"

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <system_error>

namespace rdmapin::test {

FileTree::FileTree() : root_(std::filesystem::temp_directory_path() / "rdmapin-test-XXXXXX") {
  if (mkdtemp(root_.data()) == nullptr) {
    throw std::system_error{errno, std::generic_category(), root_};
  }
}

FileTree::~FileTree() {
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

void FileTree::write(std::string_view path, std::string_view text) const {
  const std::filesystem::path file = root_ + std::string{path};
  std::filesystem::create_directories(file.parent_path());
  std::ofstream{file} << text;
}

}  // namespace rdmapin::test
