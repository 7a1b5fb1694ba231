#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "gguf/reader.h"

namespace ochre::gguf {

// A value of `general.file_type`. It names the recipe that made a file, and not the type of each tensor.
struct FileType {
  uint32_t number;
  std::string_view name;
  std::string_view main_type = name;
};

// Where publishers gave one number several meanings, upstream's comes first.
std::span<const FileType> file_types();

// Every recipe with the number in `general.file_type`.
std::vector<FileType> get_stated_file_types(const Metadata& metadata);

// The recipe that a file states, if it has tensors of that recipe's main type. Otherwise empty.
std::string_view file_type_name(const File& file);

// Sets the key, or removes it if no recipe has that name.
void set_file_type(Metadata& metadata, std::string_view name);

}  // namespace ochre::gguf
