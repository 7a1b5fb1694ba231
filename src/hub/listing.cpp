#include "hub/listing.h"

#include <algorithm>
#include <array>

#include "hub/json.h"

namespace ochre::hub {
namespace {

constexpr size_t largest_answer = 64 << 20;
constexpr int most_pages = 1000;

bool is_digest(std::string_view text) {
  return is_hex(text, 40) || is_hex(text, 64);
}

// Whether a path, joined to a folder, stays inside it on any system.
bool stays_inside(const std::string& path) {
  const std::string fenced = '/' + path + '/';
  const auto holds = [&](std::string_view part) { return fenced.find(part) != std::string::npos; };
  return printable(path) == path && std::ranges::none_of(std::array{"//", "/./", "/../", "\\", ":"}, holds);
}

Json get_json(Client& client, const std::string& path, Response& response) {
  std::string body;
  response = client.request_with_retries(path, &body, largest_answer);
  return Json::parse(body, client.url(path));
}

// From `Link: <URL?QUERY>; rel="next"`. Only the query is taken, since mirrors pass on links to their origin.
std::string next_query(std::string_view links) {
  const size_t relation = links.find("rel=\"next\"");
  const size_t close = relation == std::string_view::npos ? relation : links.rfind('>', relation);
  if (close == std::string_view::npos) return {};
  const size_t query = links.find('?', links.rfind('<', close));
  return query < close ? std::string(links.substr(query, close - query)) : "";
}

Listing read_listing(Client& client, const std::string& repository) {
  const std::string api = "api/models/" + repository;
  Response response;
  const Json commit = get_json(client, api + "/revision/main", response)["sha"];
  Listing listing{commit.text()};
  if (!is_commit(listing.commit)) commit.reject("a commit");

  std::string query = "?recursive=true&expand=false";
  for (int page = 0; !query.empty(); ++page, query = next_query(response.header("link"))) {
    if (page == most_pages) throw Error("the list of files has over {} pages", most_pages);
    for (const Json& entry :
         get_json(client, std::format("{}/tree/{}{}", api, listing.commit, query), response).children()) {
      const std::string path = entry["path"].text();
      if (entry["type"].text("file") != "file" || !stays_inside(path)) continue;
      const Json stored = entry["lfs"] ? entry["lfs"] : entry;
      const std::string digest = stored["oid"].text("");
      const int64_t size = stored["size"] ? stored["size"].integer() : entry["size"].integer();
      if (size < 0) entry["size"].reject("a size");
      listing.files[path] = {std::format("{}/resolve/{}/{}", repository, listing.commit, escape_path(path)),
                             static_cast<uint64_t>(size), is_digest(digest) ? digest : ""};
    }
  }
  return listing;
}

}  // namespace

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_commit(std::string_view text) {
  return is_hex(text, 40);
}

Listing list_repository(Client& client, const std::string& repository) {
  try {
    return read_listing(client, repository);
  } catch (const RequestFailure&) {
    throw;
  } catch (const Error& error) {  // such as a hotel's login page: no better than no network
    const std::string_view cause = error.what();
    throw RequestFailure(
        std::format("{}: the server does not answer like a model hub ({}); check the network and HF_ENDPOINT",
                    repository, printable(cause.substr(0, cause.rfind(';')))),
        false);
  }
}

std::string find_digest(Client& client, const RemoteFile& file) {
  if (!file.digest.empty()) return file.digest;
  const Response response = client.request_with_retries(file.address);
  std::string tag = response.header(response.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  if (tag.starts_with("W/")) tag.erase(0, 2);
  std::erase(tag, '"');
  if (!is_digest(tag))
    throw RequestFailure(client.url(file.address) + ": the server gives no checksum; use another HF_ENDPOINT", false);
  return tag;
}

}  // namespace ochre::hub
