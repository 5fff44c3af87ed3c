// Takes the marks of common/task_marks.h out of a stream.
#pragma once

#include <functional>
#include <string>

#include "common/task_marks.h"

namespace heddle::nm {

/// Whatever only resembles a mark is output like any other.
class MarkParser {
 public:
  struct Events {
    std::function<void(std::string_view)> on_bytes;
    std::function<void(task_marks::Kind, std::string_view name)> on_mark;
  };

  MarkParser(const std::string& nonce, Events events) : prefix_(task_marks::lead + nonce), events_(std::move(events)) {}

  /// Holds back an end that may be the start of a mark.
  void feed(std::string_view bytes);
  bool is_holding() const { return !held_.empty(); }
  /// What is held back is no mark.
  void flush();

 private:
  std::string prefix_;
  Events events_;
  std::string held_;
};

}  // namespace heddle::nm
