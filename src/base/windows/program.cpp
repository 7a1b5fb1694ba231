#include "base/program.h"

#include <fcntl.h>
#include <io.h>
#include <malloc.h>
#include <windows.h>

#include <cstdio>
#include <cstdlib>

namespace ochre {
namespace {

HANDLE stop_event;
UINT former_code_page;

}  // namespace

Path program_folder() {
  std::wstring path(32768, L'\0');
  path.resize(GetModuleFileNameW(nullptr, path.data(), path.size()));
  return Path(path).parent_path();
}

// Python's choice too, and so that of the hub's client.
Path home_folder() {
  const wchar_t* home = _wgetenv(L"USERPROFILE");
  return home != nullptr ? home : L"\\";
}

std::string system_certificates() {
  return {};
}

std::vector<std::string_view> environment() {
  std::vector<std::string_view> entries;
  for (char** entry = _environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

void prepare_streams() {
  for (std::FILE* stream : {stdin, stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
  std::setvbuf(stderr, nullptr, _IONBF, 0);  // or a log that goes to a file or a pipe would wait in a buffer
  former_code_page = GetConsoleOutputCP();
  SetConsoleOutputCP(CP_UTF8);
  std::atexit([] {
    std::fflush(stdout);
    SetConsoleOutputCP(former_code_page);
  });
  for (const DWORD stream : {STD_OUTPUT_HANDLE, STD_ERROR_HANDLE}) {
    if (DWORD mode = 0; GetConsoleMode(GetStdHandle(stream), &mode))
      SetConsoleMode(GetStdHandle(stream), mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
}

void release_free_memory() {
  _heapmin();
}

// Windows drops leading zeros with %#d, where Linux has %-d.
size_t format_local_time(std::span<char> into, const std::string& format, std::time_t time) {
  std::string own = format;
  for (size_t at = own.find('%'); at != std::string::npos && at + 1 < own.size(); at = own.find('%', at + 2)) {
    if (own[at + 1] == '-') own[at + 1] = '#';
  }
  std::tm local{};
  localtime_s(&local, &time);
  return std::strftime(into.data(), into.size(), own.c_str(), &local);
}

StopRequest::StopRequest() {
  stop_event = CreateEventW(nullptr, TRUE, FALSE, nullptr);
  SetConsoleCtrlHandler([](DWORD) { return SetEvent(stop_event); }, TRUE);
}

void StopRequest::wait() const {
  WaitForSingleObject(stop_event, INFINITE);
}

void StopRequest::make(std::jthread&) const {
  SetEvent(stop_event);
}

}  // namespace ochre
