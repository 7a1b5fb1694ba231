// Prints the id of each end-of-generation token of a GGUF file.

#include <iostream>

#include "gguf/header.h"
#include "text/tokenizer.h"

int main(int argument_count, char** arguments) try {
  if (argument_count != 2) throw std::invalid_argument("usage: list_end_tokens FILE");
  const ochre::Tokenizer tokenizer(ochre::gguf::read_header(arguments[1]).metadata);
  for (ochre::Token token = 0; token < tokenizer.size(); ++token) {
    if (tokenizer.ends_generation(token)) std::cout << token << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
