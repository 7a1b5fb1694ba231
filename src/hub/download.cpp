#include "hub/download.h"

#include <algorithm>
#include <optional>

#include "base/host.h"
#include "base/log.h"
#include "hub/checksum.h"
#include "hub/gguf_kind.h"
#include "hub/progress.h"

namespace ochre::hub {
namespace {

// The hub's CDN refuses a longer response with status 400, so a longer file is requested in bounded ranges.
constexpr uint64_t max_response_bytes = 50'000'000'000;
constexpr uint64_t range_bytes = 1'000'000'000;
constexpr uint64_t min_classified_bytes = 256 << 10, max_classified_bytes = 128 << 20;

struct NotAModel : std::exception {};

// The hub names large files by their SHA-256 and the others as Git does.
Checksum checksum_for(const RemoteFile& file) {
  const bool git = file.digest.size() == 40;
  Checksum checksum(git ? Checksum::sha1 : Checksum::sha256);
  if (git) checksum.add(std::format("blob {}", file.size) + '\0');
  return checksum;
}

class Download {
 public:
  Download(Client& client, const RemoteFile& file, const Path& partial, std::string name, bool stops_unless_model)
      : client_(client),
        file_(file),
        name_(std::move(name)),
        partial_path_(partial),
        part_(partial),
        checksum_(checksum_for(file)),
        next_classified_size_(stops_unless_model ? min_classified_bytes : UINT64_MAX) {
    if (part_.size() > file.size) part_.clear();
    check_kind();
    const uint64_t room = std::filesystem::space(partial).available;
    if (room < file.size - part_.size()) {
      throw Error("{}: needs {} more, but the disk of {} has {} left; free some space or set {}", name_,
                  byte_count(file.size - part_.size()), partial.parent_path().string(), byte_count(room),
                  client.settings().cache_variable);
    }
    checksum_.add_file(partial);
  }

  void run(const Path& blob) {
    for (bool inherited = part_.size() > 0;; inherited = false) {
      fill();
      const std::string found = checksum_.finish();
      if (found == file_.digest) return part_.finish_as(blob);
      start_over();
      if (!inherited) {
        throw Error("{}: the checksum is {}, but should be {}; try again", client_.url(file_.address), found,
                    file_.digest);
      }
      log("{}: the part downloaded earlier is damaged; starting again", name_);
    }
  }

 private:
  // The header's length is unknown, so it is parsed each time that the part has doubled.
  void check_kind() {
    if (part_.size() < next_classified_size_) return;
    const GgufKind kind = classify_gguf(partial_path_);
    if (kind != GgufKind::model && kind != GgufKind::unknown) throw NotAModel();
    const bool is_undecided = kind == GgufKind::unknown && part_.size() < max_classified_bytes;
    next_classified_size_ = is_undecided ? 2 * part_.size() : UINT64_MAX;
  }

  void start_over() {
    part_.clear();
    checksum_ = checksum_for(file_);
  }

  // Tries for as long as the tries get further.
  void fill() {
    std::optional<Progress> progress;
    uint64_t furthest = part_.size();
    for (int failures = 0; part_.size() < file_.size;) {
      try {
        transfer(progress);
      } catch (const RequestFailure& failure) {
        progress.reset();
        failures = part_.size() > furthest ? 1 : failures + 1;
        furthest = std::max(furthest, part_.size());
        if (failure.status == 400 && file_.size > max_response_bytes) {
          throw RequestFailure(std::format("{}, since the file is over 50 GB; download it into the same cache with "
                                           "`hf download`, which uses Xet, or choose a split file",
                                           failure.cause()),
                               false);
        }
        client_.wait_or_throw(failure, failures);
      }
    }
  }

  void transfer(std::optional<Progress>& progress) {
    const std::string url = client_.url(file_.address);
    const bool is_bounded = file_.size > max_response_bytes;
    const uint64_t end = is_bounded ? std::min(part_.size() + range_bytes, file_.size) : file_.size;
    bool has_started = false;
    const auto take = [&](const Response& response, std::string_view bytes) {
      if (!std::exchange(has_started, true)) {
        if (response.status == 200) {
          progress.reset();
          start_over();  // the server ignores ranges
        } else if (!response.header("content-range").starts_with(std::format("bytes {}-", part_.size()))) {
          start_over();
          throw RequestFailure(url + ": the server sent another part than was asked for; try again", true);
        }
        if (!progress) progress.emplace("downloading " + name_, file_.size, part_.size());
      }
      if (bytes.size() > file_.size - part_.size()) {
        start_over();
        throw Error("{}: is longer than the {} bytes that the server listed; try again", url, file_.size);
      }
      part_.append(bytes);
      checksum_.add(bytes);
      progress->advance(bytes.size());
      check_kind();
    };
    const std::string range = is_bounded         ? std::format("{}-{}", part_.size(), end - 1)
                              : part_.size() > 0 ? std::format("{}-", part_.size())
                                                 : "";
    client_.request(file_.address, take, range);
    if (part_.size() < end) {
      throw RequestFailure(std::format("{}: ended after {} of {} bytes; try again", url, part_.size(), file_.size),
                           true);
    }
  }

  Client& client_;
  const RemoteFile& file_;
  std::string name_;
  Path partial_path_;
  GrowingFile part_;
  Checksum checksum_;
  uint64_t next_classified_size_;
};

}  // namespace

bool download(Client& client, const RemoteFile& file, const Path& blob, const std::string& name,
              bool stops_unless_model) {
  try {
    Download(client, file, unfinished(blob), name, stops_unless_model).run(blob);
    return true;
  } catch (const NotAModel&) {
    return false;
  }
}

Path unfinished(Path blob) {
  return blob += ".incomplete";
}

}  // namespace ochre::hub
