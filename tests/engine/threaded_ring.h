#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/hosts/spread.h"

namespace ochre::test {

class Mailbox {
 public:
  void put(const hosts::Message& message) {
    const std::scoped_lock lock(mutex_);
    messages_.emplace_back(message.bytes());
    has_mail_.notify_one();
  }
  hosts::Message take() {
    std::unique_lock lock(mutex_);
    has_mail_.wait(lock, [&] { return !messages_.empty(); });
    hosts::Message message = std::move(messages_.front());
    messages_.pop_front();
    return message;
  }

 private:
  std::mutex mutex_;
  std::condition_variable has_mail_;
  std::deque<hosts::Message> messages_;
};

// The leader of a ring whose other ranks are threads.
class ThreadedRing : public hosts::Ring {
 public:
  ThreadedRing(const gguf::File& file, int size) : boxes_(size) {
    size_ = size;
    for (int rank = 1; rank < size; ++rank) {
      threads_.emplace_back([this, &file, rank] {
        Follower follower(boxes_, rank);
        while (hosts::follow(follower, file, {.device = "cpu", .threads = 1})) continue;
      });
    }
  }
  ~ThreadedRing() override { boxes_[1].put(hosts::Message(hosts::Subject::farewell)); }

  void send(hosts::Message message) override {
    most_under_way_ = std::max(most_under_way_, ++under_way_);
    boxes_[1].put(message);
  }
  hosts::Message receive() override {
    --under_way_;
    return boxes_[0].take();
  }
  int take_most_under_way() { return std::exchange(most_under_way_, 0); }

 private:
  struct Follower : Ring {
    Follower(std::vector<Mailbox>& all, int rank) : boxes(all) {
      rank_ = rank;
      size_ = static_cast<int>(all.size());
    }
    void send(hosts::Message message) override { boxes[(rank_ + 1) % size_].put(message); }
    hosts::Message receive() override { return boxes[rank_].take(); }

    std::vector<Mailbox>& boxes;
  };

  std::vector<Mailbox> boxes_;
  std::vector<std::jthread> threads_;
  int under_way_ = 0;
  int most_under_way_ = 0;
};

}  // namespace ochre::test
