#include "base/os.h"

#include <fcntl.h>
#include <io.h>
#include <windows.h>

#include <algorithm>
#include <cerrno>
#include <format>
#include <system_error>

namespace ochre::os {
namespace {

bool check(BOOL succeeded) {
  if (succeeded) return true;
  const std::error_code cause(static_cast<int>(GetLastError()), std::system_category());
  const std::error_condition condition = cause.default_error_condition();
  errno = condition.category() == std::generic_category() ? condition.value() : EIO;
  if (cause.value() == ERROR_LOCK_VIOLATION) errno = EWOULDBLOCK;
  if (cause.value() == ERROR_SHARING_VIOLATION) errno = EBUSY;
  return false;
}

HANDLE handle_of(int descriptor) {
  return reinterpret_cast<HANDLE>(_get_osfhandle(descriptor));  // NOLINT(performance-no-int-to-ptr)
}

// A path from the hub's cache easily passes the 260 characters that Windows allows without this prefix. Behind it,
// Windows takes neither forward slashes nor dots.
std::wstring unlimited(const Path& path) {
  std::error_code ignored;
  const std::wstring whole = std::filesystem::absolute(path, ignored).lexically_normal().native();
  return whole.size() < 248 || whole[1] != L':' ? path.native() : LR"(\\?\)" + whole;
}

int open_file(const Path& path, DWORD access, DWORD disposition, DWORD flags, int mode) {
  HANDLE file = CreateFileW(unlimited(path).c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                            nullptr, disposition, flags, nullptr);
  return check(file != INVALID_HANDLE_VALUE) ? _open_osfhandle(reinterpret_cast<intptr_t>(file), mode | _O_NOINHERIT)
                                             : -1;
}

}  // namespace

// Without FILE_FLAG_OVERLAPPED, reads take turns.
int open_to_read(const Path& path) {
  return open_file(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_OVERLAPPED | FILE_FLAG_BACKUP_SEMANTICS, _O_RDONLY);
}

int open_to_append(const Path& path) {
  return open_file(path, GENERIC_WRITE, OPEN_ALWAYS, FILE_FLAG_OPEN_REPARSE_POINT, _O_WRONLY | _O_APPEND);
}

std::FILE* open_stream(const Path& path, const char* mode) {
  return _wfopen(unlimited(path).c_str(), *mode == 'w' ? L"wbN" : L"rbN");
}

int64_t read_at(int descriptor, std::span<std::byte> into, uint64_t offset) {
  OVERLAPPED request{};
  request.Offset = static_cast<DWORD>(offset);
  request.OffsetHigh = static_cast<DWORD>(offset >> 32);
  request.hEvent = CreateEventW(nullptr, TRUE, FALSE, nullptr);
  HANDLE file = handle_of(descriptor);
  DWORD count = 0;
  const bool started = ReadFile(file, into.data(), std::min<size_t>(into.size(), 1 << 30), nullptr, &request) ||
                       GetLastError() == ERROR_IO_PENDING;
  const bool done =
      check((started && GetOverlappedResult(file, &request, &count, TRUE)) || GetLastError() == ERROR_HANDLE_EOF);
  CloseHandle(request.hEvent);
  return done ? int64_t{count} : -1;
}

int64_t size_of(int descriptor) {
  LARGE_INTEGER size{};
  return check(GetFileSizeEx(handle_of(descriptor), &size)) ? size.QuadPart : -1;
}

bool make_empty(int descriptor) {
  return _chsize_s(descriptor, 0) == 0;
}

bool flush_to_disk(int descriptor) {
  return check(FlushFileBuffers(handle_of(descriptor)));
}

bool rename_over(const Path& from, const Path& to) {
  return check(MoveFileExW(unlimited(from).c_str(), unlimited(to).c_str(), MOVEFILE_REPLACE_EXISTING));
}

// The first byte, which is what the hub's Python client locks.
bool lock(int descriptor, bool waits) {
  OVERLAPPED start{};
  const DWORD flags = LOCKFILE_EXCLUSIVE_LOCK | (waits ? 0 : LOCKFILE_FAIL_IMMEDIATELY);
  return check(LockFileEx(handle_of(descriptor), flags, 0, 1, 0, &start));
}

bool means_full_disk(int error) {
  return error == ENOSPC || error == EFBIG;
}

Library open_library(const std::string& name) {
  Path path = Path(name).make_preferred();
  const bool has_folder = path.has_parent_path();
  if (has_folder) path = std::filesystem::absolute(path);
  // Never from the current folder, and with no dialog if the file is damaged.
  const DWORD places = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | (has_folder ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0);
  DWORD mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
  HMODULE module = LoadLibraryExW(path.c_str(), nullptr, places);
  const DWORD cause = GetLastError();
  SetThreadErrorMode(mode, nullptr);
  if (module == nullptr) {
    if (cause != ERROR_MOD_NOT_FOUND) return {nullptr, std::format("{}: Windows gives error {}", name, cause)};
    std::error_code ignored;
    if (has_folder && std::filesystem::exists(path, ignored))
      return {nullptr, name + ": a library that it needs is missing"};
    return {nullptr, name + ": not found", true};
  }
  // HIP later opens its compiler's library by name alone.
  if (has_folder) SetDllDirectoryW(path.parent_path().c_str());
  std::wstring found(32768, L'\0');
  found.resize(GetModuleFileNameW(module, found.data(), found.size()));
  return {module, Path(found).string()};
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

}  // namespace ochre::os
