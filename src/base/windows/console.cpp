#include "base/windows/console.h"

#include <windows.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/host.h"
#include "base/process.h"
#include "base/screen.h"

namespace ochre {
namespace {

constexpr wchar_t control_c = 3;
constexpr wchar_t control_d = 4;
constexpr wchar_t control_z = 26;

DWORD former_input_mode;

HANDLE input() {
  return GetStdHandle(STD_INPUT_HANDLE);
}

// Zeros if the stream is not the console.
Screen::Size window_of(DWORD stream) {
  CONSOLE_SCREEN_BUFFER_INFO buffer{};
  if (!GetConsoleScreenBufferInfo(GetStdHandle(stream), &buffer)) return {0, 0};
  return {buffer.srWindow.Right - buffer.srWindow.Left + 1, buffer.srWindow.Bottom - buffer.srWindow.Top + 1};
}

void send(const char* text) {
  std::fputs(text, stdout);
  std::fflush(stdout);
}

std::string to_utf8(const std::wstring& text) {
  std::string bytes(text.size() * 3, '\0');
  bytes.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), text.size(), bytes.data(), bytes.size(), nullptr, nullptr));
  return bytes;
}

}  // namespace

// Reading bytes would lose every letter outside ASCII on older consoles.
windows::TypedLine windows::read_console_line() {
  std::wstring line;
  while (!line.ends_with(L'\n')) {
    std::array<wchar_t, 8192> piece;
    DWORD count = 0;
    CONSOLE_READCONSOLE_CONTROL ends{sizeof ends, 0, 1U << control_d, 0};
    SetLastError(0);
    if (!ReadConsoleW(input(), piece.data(), piece.size(), &count, &ends) || count == 0)
      return {std::nullopt, GetLastError() == ERROR_OPERATION_ABORTED};
    line.append(piece.data(), count);
    if (line.front() == control_z || line.find(control_d) != std::wstring::npos) return {};
  }
  return {to_utf8(line.substr(0, line.find_last_not_of(L"\r\n") + 1))};
}

int stderr_columns() {
  return window_of(STD_ERROR_HANDLE).columns;
}

bool Screen::is_available() {
  return is_terminal(stdout);
}

bool Screen::has_unicode() {
  return true;
}

// The alternate screen, with no cursor and no wrapping. Ctrl-C is a key.
Screen::Screen() : reads_keys_(GetConsoleMode(input(), &former_input_mode)) {
  if (reads_keys_) SetConsoleMode(input(), ENABLE_WINDOW_INPUT);
  send("\x1b[?1049h\x1b[?25l\x1b[?7l");
}

Screen::~Screen() {
  send("\x1b[?7h\x1b[?25h\x1b[?1049l");
  if (reads_keys_) SetConsoleMode(input(), former_input_mode);
}

Screen::Size Screen::size() const {
  return window_of(STD_OUTPUT_HANDLE);
}

Screen::Event Screen::wait(std::chrono::steady_clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
  HANDLE source = reads_keys_ ? input() : GetCurrentProcess();
  return WaitForSingleObject(source, std::max<int>(left.count(), 0)) == WAIT_TIMEOUT ? Event::timeout : read_keys();
}

Screen::Event Screen::read_keys() {
  INPUT_RECORD record{};
  if (DWORD count = 0; !ReadConsoleInputW(input(), &record, 1, &count)) return Event::quit;  // the console is gone
  if (record.EventType != KEY_EVENT || !record.Event.KeyEvent.bKeyDown) return Event::redraw;
  const WORD key = record.Event.KeyEvent.wVirtualKeyCode;
  const wchar_t letter = record.Event.KeyEvent.uChar.UnicodeChar;
  if (letter == L'q' || letter == L'Q' || letter == control_c) return Event::quit;
  if (key == VK_UP || letter == L'k') return Event::up;
  if (key == VK_DOWN || letter == L'j') return Event::down;
  if (key == VK_PRIOR) return Event::page_up;
  return key == VK_NEXT || letter == L' ' ? Event::page_down : Event::redraw;
}

}  // namespace ochre
