#pragma once

#include <string>
#include <string_view>

namespace rdmapin::test {

// A temporary folder that stands in for the root of /proc and /sys.
class FileTree {
 public:
  FileTree();
  ~FileTree();
  FileTree(const FileTree&) = delete;
  FileTree& operator=(const FileTree&) = delete;

  const std::string& root() const { return root_; }
  // `path` is absolute, as on a live system. Its folders are made as needed.
  void write(std::string_view path, std::string_view text) const;

 private:
  std::string root_;
};

}  // namespace rdmapin::test
