#include "hub/checksum.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace ochre::hub {

Checksum::Checksum(Kind kind) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit_ex(context_.get(), kind == sha1 ? EVP_sha1() : EVP_sha256(), nullptr) != 1)
    throw Error("OpenSSL cannot compute a checksum");
}

void Checksum::add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
}

void Checksum::add_file(const Path& path) {
  const InputFile input(path);
  std::string piece;
  for (uint64_t at = 0; at < input.size(); at += piece.size()) {
    piece.resize(std::min<uint64_t>(1 << 20, input.size() - at));
    input.read(at, std::as_writable_bytes(std::span(piece)));
    add(piece);
  }
}

std::string Checksum::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), digest.data(), &size);
  std::string hex;
  for (const unsigned char byte : std::span(digest).first(size)) hex += std::format("{:02x}", byte);
  return hex;
}

std::string sha1_of(std::string_view text) {
  Checksum checksum(Checksum::sha1);
  checksum.add(text);
  return checksum.finish();
}

}  // namespace ochre::hub
