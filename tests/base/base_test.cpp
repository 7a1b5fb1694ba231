#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <latch>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/pages.h"
#include "base/process.h"
#include "base/thread_pool.h"
#include "support/files.h"

namespace ochre::test {
namespace {

// While one exists, files cannot grow past `bytes`.
class FullDisk {
 public:
  explicit FullDisk(rlim_t bytes) {
    survive_file_size_limit();
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FullDisk() { setrlimit(RLIMIT_FSIZE, &before_); }

 private:
  rlimit before_{};
};

class Files : public ::testing::Test {
 protected:
  auto entries() const { return std::distance(std::filesystem::directory_iterator(folder.path()), {}); }

  TemporaryFolder folder;
  Path path = folder / "file";
};

TEST_F(Files, AppearOnlyOnCommit) {
  OutputFile(path).write("abandoned");
  EXPECT_EQ(entries(), 0);
  write_file(path, "old");
  OutputFile file(path);
  file.write("newer");
  EXPECT_EQ(read_file(path), "old");
  file.commit();
  EXPECT_EQ(read_file(path), "newer");
  EXPECT_EQ(entries(), 1);
}

TEST_F(Files, OnlyAbandonedPartsOfTheSameFileAreRemoved) {
  const std::vector<std::string> kept = {"a.partial", "a.b.1-0.partial", "b.1-0.partial", "a.1.partial", "a.1-0.txt"};
  for (const std::string& name : kept) write_file(folder / name, "x");
  write_file(folder / "a.1-0.partial", "x");
  OutputFile living(folder / "a");
  living.write(std::string(1 << 20, 'y'));
  write_file(folder / "a", "z");
  living.commit();
  EXPECT_EQ(read_file(folder / "a").size(), 1 << 20);
  EXPECT_FALSE(exists(folder / "a.1-0.partial"));
  for (const std::string& name : kept) EXPECT_TRUE(exists(folder / name)) << name;
}

TEST_F(Files, AnEndlessOneIsRefused) {
  EXPECT_TRUE(fails_with("is over the limit of 64 MiB", [] { read_file("/dev/zero"); }));
}

TEST(Log, SpellsOutControlCodes) {
  ::testing::internal::CaptureStderr();
  log("{}", "a\x1b[2J\xC2\x9B\r\n\té\n  continued");
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "a\\x1b[2J\\u009b\\x0d\\n\\x09é\n  continued\n");
}

TEST_F(Files, TwoWritersOfOnePathDoNotMix) {
  OutputFile first(path);
  first.write("the first");
  write_file(path, "second");
  first.commit();
  EXPECT_EQ(read_file(path), "the first");
}

TEST_F(Files, AFullDiskKeepsTheOldFileAndLeavesNothing) {
  write_file(path, "old");
  // The small one fails when it is flushed, and the large one while it is written.
  for (const size_t size : {200, 1 << 20}) {
    EXPECT_TRUE(fails_with(path.string() + ": cannot write: File too large; free some space", [&] {
      const FullDisk full(100);
      write_file(path, std::string(size, 'x'));
    }));
    EXPECT_EQ(read_file(path), "old");
    EXPECT_EQ(entries(), 1);
  }
}

TEST_F(Files, OnlyRegularFilesAreReadInPlaceOrReplaced) {
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  for (const auto& [name, words] : {std::pair{path, "not a regular file"}, {folder.path(), "is a folder"}}) {
    EXPECT_TRUE(fails_with(words, [&] { const InputFile file(name); }));
    EXPECT_TRUE(fails_with(words, [&] { const OutputFile file(name); }));
  }
  EXPECT_TRUE(std::filesystem::is_fifo(path));
  EXPECT_TRUE(fails_with("absent: cannot open", [&] { const InputFile file(folder / "absent"); }));
  EXPECT_TRUE(fails_with("absent: cannot open", [&] { read_file(folder / "absent"); }));
  EXPECT_TRUE(fails_with("absent/file: cannot write", [&] { write_file(folder / "absent/file", ""); }));
  EXPECT_TRUE(fails_with("cannot read", [&] { read_file(folder.path()); }));
}

TEST_F(Files, AreReadAtAnyOffsetButNotPastTheEnd) {
  write_file(path, "0123456789");
  const InputFile file(path);
  std::string piece(3, ' ');
  file.read(7, std::as_writable_bytes(std::span(piece)));
  EXPECT_EQ(piece, "789");
  EXPECT_TRUE(fails_with("truncated at byte 10", [&] { file.read(8, std::as_writable_bytes(std::span(piece))); }));
}

TEST_F(Files, TextLosesOnlyItsByteOrderMark) {
  const std::string text = std::string(100000, '\0') + "\r\n";
  write_file(path, "\xEF\xBB\xBF" + text);
  EXPECT_TRUE(read_text(path) == text);
  EXPECT_EQ(read_file(path).size(), text.size() + 3);
  write_file(path, "\xFF\xFE" + text);
  EXPECT_TRUE(fails_with("is UTF-16", [&] { read_text(path); }));
}

TEST(ThreadPool, RunsEveryIndexOnceInJobAfterJob) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    ASSERT_EQ(pool.size(), threads);
    for (int job = 0; job < 500; ++job) {
      std::vector<int> runs(job % 23);
      pool.for_each(job % 23, [&](int index, int) { ++runs.at(index); });
      ASSERT_EQ(runs, std::vector(job % 23, 1));
    }
  }
  EXPECT_EQ(ThreadPool(0).size(), usable_cores());
}

TEST(ThreadPool, RunsTasksAtOnceOnNumberedThreads) {
  ThreadPool pool(4);
  std::latch all_started(4);
  std::array<int, 4> threads{};
  pool.for_each(4, [&](int index, int thread) {
    threads[index] = thread;
    all_started.arrive_and_wait();
  });
  EXPECT_EQ(std::set(threads.begin(), threads.end()), (std::set{0, 1, 2, 3}));
}

TEST(ThreadPool, PassesOnAnErrorAndStaysUsable) {
  for (const int threads : {1, 3}) {
    ThreadPool pool(threads);
    EXPECT_TRUE(fails_with("task 17", [&] {
      pool.for_each(40, [](int index, int) {
        if (index == 17) throw Error("task {}", index);
      });
    }));
    std::atomic<int> sum = 0;
    pool.for_each(10, [&](int index, int) { sum += index; });
    EXPECT_EQ(sum, 45);
  }
}

TEST(Numbers, SixteenBitFloatsRoundToEvenAndKeepNan) {
  EXPECT_EQ(from_half(0x7BFF), largest_half);
  EXPECT_EQ(from_half(0x8001), -0x1p-24F);
  EXPECT_EQ(to_half(1 + 0x1p-11F), 0x3C00);
  EXPECT_EQ(to_half(1 + 0x3p-11F), 0x3C02);
  EXPECT_EQ(to_bfloat(1 + 0x1p-8F), 0x3F80);
  EXPECT_EQ(to_bfloat(1 + 0x3p-8F), 0x3F82);
  for (const uint32_t bits : {0x7F800001U, 0xFFFFFFFFU}) {
    EXPECT_TRUE(std::isnan(from_bfloat(to_bfloat(__builtin_bit_cast(float, bits)))));
  }
}

TEST(Pages, AreZeroedOrRefusedByPurpose) {
  const Pages pages(10000, "a test");
  EXPECT_EQ(std::count(pages.as<char>(), pages.as<char>() + pages.size(), 0), 10000);
  EXPECT_TRUE(fails_with("TiB of memory for the cache", [] { const Pages vast(uint64_t{1} << 62, "the cache"); }));
}

TEST(ByteCount, UsesBinaryUnits) {
  EXPECT_EQ(byte_count(1023), "1023 B");
  EXPECT_EQ(byte_count(3 << 19), "1.50 MiB");
  EXPECT_EQ(byte_count(uint64_t{5} << 40), "5.00 TiB");
}

}  // namespace
}  // namespace ochre::test
