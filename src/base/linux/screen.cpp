#include "base/screen.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "base/error.h"
#include "base/host.h"

namespace ochre {
namespace {

constexpr int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};

// A handler may run on any thread, so it passes its signal through this pipe.
std::array<int, 2> signal_pipe;
std::optional<termios> former_settings;

void pass_on(int number) {
  const int error = errno;
  const auto byte = static_cast<char>(number);
  std::ignore = write(signal_pipe[1], &byte, 1);
  errno = error;
}

void send(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

// The alternate screen, with no cursor and no wrapping, and keys as they are typed.
void take_terminal() {
  if (termios settings{}; tcgetattr(STDIN_FILENO, &settings) == 0) {
    former_settings = settings;
    settings.c_lflag &= ~(ICANON | ECHO);
    settings.c_cc[VMIN] = 1;
    settings.c_cc[VTIME] = 0;
    tcsetattr(STDIN_FILENO, TCSANOW, &settings);
  }
  send("\x1b[?1049h\x1b[?25l\x1b[?7l");
}

void restore_terminal() {
  send("\x1b[?7h\x1b[?25h\x1b[?1049l");
  if (former_settings) tcsetattr(STDIN_FILENO, TCSAFLUSH, &*former_settings);
}

}  // namespace

int stderr_columns() {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

bool Screen::is_available() {
  const char* kind = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && kind != nullptr && *kind != '\0' && std::string_view(kind) != "dumb";
}

bool Screen::has_unicode() {
  for (const char* variable : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const char* locale = std::getenv(variable);
    if (locale != nullptr && *locale != '\0')
      return strcasestr(locale, "utf-8") != nullptr || strcasestr(locale, "utf8") != nullptr;
  }
  return false;
}

Screen::Screen() : reads_keys_(isatty(STDIN_FILENO) != 0) {
  if (pipe2(signal_pipe.data(), O_CLOEXEC | O_NONBLOCK) != 0)
    throw Error("cannot make a pipe: {}", std::strerror(errno));
  for (const int number : signals) std::signal(number, pass_on);
  take_terminal();
}

Screen::~Screen() {
  restore_terminal();
  for (const int number : signals) std::signal(number, SIG_DFL);
  for (const int end : signal_pipe) close(end);
}

Screen::Size Screen::size() const {
  winsize size{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  return {size.ws_col > 0 ? size.ws_col : 80, size.ws_row > 0 ? size.ws_row : 24};
}

Screen::Event Screen::wait(std::chrono::steady_clock::time_point deadline) {
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    std::array<pollfd, 2> sources = {{{signal_pipe[0], POLLIN}, {reads_keys_ ? STDIN_FILENO : -1, POLLIN}}};
    if (poll(sources.data(), sources.size(), std::max<int>(left.count(), 0)) == 0) return Event::timeout;
    if (char number = 0; read(signal_pipe[0], &number, 1) == 1) {
      if (number == SIGTSTP) {
        restore_terminal();
        std::raise(SIGSTOP);
        take_terminal();
      }
      return number == SIGTSTP || number == SIGWINCH ? Event::redraw : Event::quit;
    }
    if (sources[1].revents != 0) return read_keys();
  }
}

Screen::Event Screen::read_keys() {
  std::array<char, 256> buffer{};
  const ssize_t count = read(STDIN_FILENO, buffer.data(), buffer.size());
  if (count <= 0) return Event::quit;  // the terminal is gone
  const std::string_view keys(buffer.data(), count);
  if (keys.find('q') != std::string_view::npos || keys == "Q") return Event::quit;
  if (keys.ends_with("[A") || keys.ends_with("OA") || keys.ends_with('k')) return Event::up;
  if (keys.ends_with("[B") || keys.ends_with("OB") || keys.ends_with('j')) return Event::down;
  if (keys.ends_with("[5~")) return Event::page_up;
  return keys.ends_with("[6~") || keys.ends_with(' ') ? Event::page_down : Event::redraw;
}

}  // namespace ochre
