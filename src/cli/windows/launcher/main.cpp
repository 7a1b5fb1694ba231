// Runs the ochre.exe beside it with its own command line, whose first word tells ochre which program to be.
#include <windows.h>

#include <cstdio>
#include <cwchar>

int main() {
  static wchar_t program[32768 + 16];
  GetModuleFileNameW(nullptr, program, 32768);
  std::wcscpy(std::wcsrchr(program, L'\\'), L"\\ochre.exe");

  // Whoever ends this process means to end ochre, which would otherwise keep the card and the port.
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
  HANDLE job = CreateJobObjectW(nullptr, nullptr);
  SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
  AssignProcessToJobObject(job, GetCurrentProcess());
  // The console tells ochre of Ctrl-C too, and ochre decides.
  SetConsoleCtrlHandler([](DWORD) { return TRUE; }, TRUE);

  STARTUPINFOW start{};
  GetStartupInfoW(&start);
  PROCESS_INFORMATION child{};
  if (!CreateProcessW(program, GetCommandLineW(), nullptr, nullptr, TRUE, 0, nullptr, nullptr, &start, &child)) {
    std::fprintf(stderr, "error: ochre.exe does not start (error %lu); keep it in this program's folder\n",
                 GetLastError());
    return 1;
  }
  DWORD status = 1;
  WaitForSingleObject(child.hProcess, INFINITE);
  GetExitCodeProcess(child.hProcess, &status);
  return static_cast<int>(status);
}
