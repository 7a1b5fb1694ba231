#include "server/page/page.h"

#include <algorithm>

#include "server/page/embedded_assets.h"

namespace ochre::server {

std::optional<Response> page_file(std::string_view path) {
  constexpr std::string_view folder = "/page/";
  constexpr std::string_view index = "index.html";
  // The index names its files by relative URLs, so it works only at the top.
  const bool wants_index = path == "/" || path == "/index.html";
  if (!wants_index && (!path.starts_with(folder) || path.ends_with(index))) return std::nullopt;

  const auto assets = embedded_assets();
  const auto asset = std::ranges::find(assets, wants_index ? index : path.substr(folder.size()), &Asset::name);
  if (asset == assets.end()) return std::nullopt;
  return Response{.type = std::string(asset->type), .body = std::string(asset->bytes.begin(), asset->bytes.end())};
}

}  // namespace ochre::server
