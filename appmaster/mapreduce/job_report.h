// What a job tells its user: progress, counters, failures, and what held it up.
#pragma once

#include <string>
#include <vector>

#include "appmaster/mapreduce/step.h"
#include "common/json.h"
#include "mrruntime/job/counters.h"

namespace heddle::mr {

/// "map 3" or "reducer 0", with its stage if the job has several.
std::string describe_task(const wire::JobDescription& job, int stage, const wire::TaskName& name);

/// What every report says, from the client's own on.
json::object first_report(const wire::JobDescription& job);

class JobReport {
 public:
  explicit JobReport(const wire::JobDescription& job);

  /// The work of the current step that is under way, in whole tasks.
  struct Running {
    double maps = 0;
    double reduces = 0;
    std::string status;
  };

  void add_note(const std::string& note);
  /// Failures with the same words are kept once, with their number.
  void add_failure(const std::string& task, const std::string& node, const std::string& input,
                   const wire::TaskResult& result);
  /// Adds the step's counters to the job's, and returns them.
  wire::Counters add_step(const Step& step, TimePoint now);
  wire::Report render(const Step* current, const Running& running) const;

  CounterSet counters;
  std::string printed;
  std::string replay;
  std::int64_t peak_memory = 0;

 private:
  struct Failure {
    std::string task;
    std::string node;
    std::string input;
    std::string message;
    std::string stderr_tail;
    std::int64_t count = 1;
  };
  struct StageTotals {
    std::int64_t rounds = 0;
    std::int64_t maps = 0;
    std::int64_t reduces = 0;
    Duration took{};
  };

  void note_slow_map(const Step& step, Duration took);
  void note_hot_key(const Step& step, Duration took, std::int64_t records);

  const wire::JobDescription& job_;
  std::vector<StageTotals> stages_;
  std::vector<std::string> notes_;
  std::vector<Failure> failures_;
};

}  // namespace heddle::mr
