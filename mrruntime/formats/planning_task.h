#pragma once

#include <array>
#include <map>

#include "common/error.h"
#include "common/units.h"
#include "heddle/stage.h"

namespace heddle::mr {

/// Stands in for a task while the client reads input to plan a job. What is counted or written is thrown away.
class PlanningTask : public detail::Runtime {
 public:
  PlanningTask(const Settings& settings, std::map<std::string, std::string> local_files)
      : settings_(settings), local_files_(std::move(local_files)) {}

  std::int64_t& counter(const std::string& /*group*/, const std::string& /*name*/) override { return counter_; }
  std::int64_t previous_counter(const std::string& /*group*/, const std::string& /*name*/) const override { return 0; }
  const Settings& settings() const override { return settings_; }
  std::string side_file(const std::string& name) const override {
    const auto file = local_files_.find(name);
    if (file == local_files_.end())
      throw Error(Code::invalid, "no file was shipped as '{}'. Add it with --file.", name);
    return file->second;
  }
  int index() const override { return 0; }
  int step() const override { return 0; }
  std::int64_t spare_memory() const override { return gib; }
  std::size_t record_limit() const override { return gib; }
  void advance(std::int64_t /*bytes*/) override {}
  OutputFile& create_output(const std::string& /*name*/, const std::string& /*ending*/) override { return nowhere_; }
  void print(std::string_view /*text*/) override {}
  void note_large_group(std::string_view /*key*/, std::int64_t /*records*/) override {}

  detail::RecordSink* shuffle() override { return nullptr; }
  detail::RecordSink* next_stage() override { return nullptr; }
  detail::RecordStream& open_earlier_output(const Split& /*split*/) override {
    throw Error(Code::internal, "no stage has run yet");
  }
  std::size_t fold_memory() const override { return 0; }
  double progress() const override { return 0; }

 private:
  class Nowhere final : public OutputFile {
    void flush() override {
      next_ = buffer_.data();
      end_ = next_ + buffer_.size();
    }
    std::array<char, 256> buffer_{};
  };

  const Settings& settings_;
  std::map<std::string, std::string> local_files_;
  std::int64_t counter_ = 0;
  Nowhere nowhere_;
};

}  // namespace heddle::mr
