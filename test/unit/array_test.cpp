#include <algorithm>
#include <random>
#include <set>

#include "appmaster/shell/array_report.h"
#include "appmaster/shell/indexes.h"
#include "appmaster/shell/plan.h"
#include "client/task_lines.h"
#include "common/units.h"
#include "test/unit/support.h"
#include "thrift/codec.h"

namespace heddle::shell {
namespace {

using Reason = wire::ExitReason;
using Position = ArrayCore::Position;
using Indexes = std::vector<std::int64_t>;

std::string written(const Indexes& indexes, std::size_t longest = std::string::npos) {
  IndexWriter writer(longest);
  for (const auto index : indexes) writer.add(index);
  return writer.finish();
}

wire::ContainerExit exit_of(const std::string& container, Reason::type reason, int code = 0) {
  wire::ContainerExit exit;
  exit.container_id = container;
  exit.reason = reason;
  exit.code = code;
  exit.message = "ended";
  return exit;
}

/// Workers that follow the protocol, on a cluster that loses them, under masters that are replaced.
class World {
 public:
  World(unsigned seed, bool loses_nodes) : random_(seed), loses_nodes_(loses_nodes) {
    limits_ = {pick(3), pick(2) == 0 ? 0 : 1 + pick(4), 1 + pick(40)};
    selected_.resize(1 + pick(400));
    for (auto&& selected : selected_) {
      selected = pick(10) != 0;
      tasks_.push_back({pick(4) == 0 ? pick(5) : 0, pick(3) == 0});
    }
    core_.emplace(selected_, limits_);
  }

  void run() {
    for (int steps = 0; !core_->is_idle() || core_->has_containers(); ++steps) {
      if (steps > 1'000'000) FAIL("the array never ends");
      step();
      if (limits_.parallel > 0 && std::ssize(workers_) > limits_.parallel) FAIL("too many run at once");
    }
  }

  void check() const {
    std::int64_t succeeded = 0;
    std::int64_t failed = 0;
    for (std::size_t i = 0; i < tasks_.size(); ++i) {
      const auto& task = tasks_[i];
      const bool fails = task.bad_runs > limits_.retries;
      const Outcome bad = task.is_hog ? outcome::out_of_memory : 3;
      const auto expected = !selected_[i] ? outcome::unselected : fails ? bad : outcome::succeeded;
      const int runs = selected_[i] ? std::min(task.bad_runs, limits_.retries) + 1 : 0;
      // Only with its node, or its master, can the news that a task has ended be lost.
      if (core_->outcomes()[i] != expected || (loses_nodes_ ? task.runs < runs : task.runs != runs)) {
        FAIL("task " << i << " ran " << task.runs << " times, and ended with " << core_->outcomes()[i]);
      }
      if (selected_[i]) ++(fails ? failed : succeeded);
    }
    CHECK(core_->counts().succeeded == succeeded);
    CHECK(core_->counts().failed == failed);
    CHECK(!core_->halted());
  }

 private:
  struct Task {
    int bad_runs;  ///< It fails this often, and then succeeds.
    bool is_hog;   ///< It fails by taking its container with it.
    int runs = 0;
  };

  struct Worker {
    std::vector<std::pair<Position, int>> tasks;  ///< With their retries.
    wire::BatchReport report;
    std::vector<wire::BatchReport> sent;
    bool told_to_yield = false;
  };

  int pick(int count) { return static_cast<int>(random_() % count); }

  void step() {
    if (pick(4) == 0 || workers_.empty()) {
      const auto id = std::to_string(++last_container_);
      if (workers_.size() < 6 && core_->on_granted(id, "node")) workers_[id];
      return;
    }
    const auto chosen = std::next(workers_.begin(), pick(static_cast<int>(workers_.size())));
    const auto id = chosen->first;
    auto& worker = chosen->second;
    const int event = pick(300);
    if (event < 3) return end(id, Reason::PREEMPTED);
    if (event < 6 && loses_nodes_) return end(id, Reason::NODE_LOST);
    if (event < 7 && loses_nodes_) return replace_master();
    if (event < 12) {
      worker.told_to_yield = true;
      return core_->on_yield(id);
    }
    if (event < 30) return write_journal();
    if (event < 60 && !worker.sent.empty()) {
      return void(core_->on_report(id, worker.sent[pick(static_cast<int>(worker.sent.size()))]));
    }
    if (worker.report.outcomes.size() == worker.tasks.size()) return ask(id, worker);
    if (event < 80) {
      worker.tasks.resize(worker.report.outcomes.size() + 1);
      worker.sent.emplace_back(worker.report).running = true;
      // Otherwise it is slow on its way, and comes later or never.
      if (pick(4) != 0) core_->on_report(id, worker.sent.back());
      return;
    }
    run_next(id, worker);
  }

  void ask(const std::string& id, Worker& worker) {
    worker.report.micros = 1 + pick(5000);
    worker.sent.push_back(worker.report);
    auto batch = core_->on_report(id, worker.report);
    if (worker.told_to_yield && !batch.tasks.empty()) FAIL("a container that should yield got more tasks");
    if (pick(5) == 0) batch = core_->on_report(id, worker.report);  // The answer was lost.
    if (pick(50) == 0) return end(id, Reason::SIGNALED);            // It never saw the answer.
    if (batch.tasks.empty()) return end(id, Reason::EXITED);
    worker.tasks.clear();
    for (const auto task : batch.tasks) worker.tasks.emplace_back(task, core_->failures_of(task));
    worker.report = {};
    worker.report.batch = batch.number;
  }

  void run_next(const std::string& id, Worker& worker) {
    const auto [position, retry] = worker.tasks[worker.report.outcomes.size()];
    if (journalled_.contains(position)) FAIL("task " << position << " ran again after it was journalled");
    auto& task = tasks_[position];
    ++task.runs;
    const bool fails = retry < task.bad_runs;
    if (fails && task.is_hog) return end(id, Reason::OUT_OF_MEMORY);
    worker.report.outcomes.push_back(fails ? 3 : 0);
  }

  void end(const std::string& id, Reason::type reason) {
    const auto ledger = workers_.extract(id).mapped().report;
    core_->on_exit(exit_of(id, reason, reason == Reason::EXITED ? 0 : 9),
                   reason == Reason::NODE_LOST ? std::nullopt : std::optional(ledger));
  }

  void write_journal() {
    while (const auto entry = core_->take_settled()) journal_.push_back(rpc::encode(*entry));
    for (Position task = 0; task < std::ssize(tasks_); ++task) {
      if (core_->outcomes()[task] != outcome::unsettled) journalled_.insert(task);
    }
  }

  void replace_master() {
    workers_.clear();
    core_.emplace(selected_, limits_);
    for (const auto& entry : journal_) core_->replay(rpc::decode<wire::SettledTasks>(entry));
  }

  std::mt19937 random_;
  bool loses_nodes_;
  ArrayCore::Limits limits_;
  std::vector<bool> selected_;
  std::vector<Task> tasks_;
  std::optional<ArrayCore> core_;
  std::map<std::string, Worker> workers_;
  int last_container_ = 0;
  std::vector<std::string> journal_;
  std::set<Position> journalled_;
};

/// Runs a whole array in one container, and returns the sizes of its batches.
template <class Ending>
std::vector<std::size_t> run_all(ArrayCore& core, std::int64_t micros_each, Ending ending) {
  REQUIRE(core.on_granted("c", "node"));
  std::vector<std::size_t> sizes;
  for (auto batch = core.on_report("c", {}); !batch.tasks.empty();) {
    sizes.push_back(batch.tasks.size());
    wire::BatchReport report;
    report.batch = batch.number;
    report.micros = micros_each * std::ssize(batch.tasks);
    for (const auto task : batch.tasks) report.outcomes.push_back(ending(task));
    report.details[0].stderr_tail = std::string(4096, '\x01');
    batch = core.on_report("c", report);
  }
  return sizes;
}

TEST_CASE("every task ends exactly once through preemption, memory kills, yields and repeated calls") {
  for (unsigned seed = 0; seed < 150; ++seed) {
    INFO("seed " << seed);
    World world(seed, false);
    world.run();
    world.check();
  }
}

TEST_CASE("every task gets its own outcome though nodes and masters are lost, and none that is journalled runs again") {
  for (unsigned seed = 0; seed < 100; ++seed) {
    INFO("seed " << seed);
    World world(seed, true);
    world.run();
    world.check();
  }
}

TEST_CASE("batches grow for short tasks, shrink at the end, and stay at one for long tasks") {
  ArrayCore quick(TaskSet(2000, true), {});
  const auto sizes = run_all(quick, 500, [](Position) { return 0; });
  CHECK(sizes.front() == 1);
  CHECK(std::ranges::max(sizes) == 50);
  CHECK(sizes.back() == 1);
  ArrayCore slow(TaskSet(20, true), {});
  CHECK(run_all(slow, 1'000'000, [](Position) { return 0; }) == std::vector<std::size_t>(20, 1));
}

TEST_CASE("containers that cannot start end an array only when none works") {
  ArrayCore core(TaskSet(100, true), {});
  const auto fail_thrice = [&] {
    for (int i = 0; i < 3; ++i) {
      REQUIRE(core.on_granted("bad", "node"));
      core.on_exit(exit_of("bad", Reason::LAUNCH_FAILED), {});
    }
  };
  REQUIRE(core.on_granted("good", "other"));
  core.on_report("good", {});
  fail_thrice();
  CHECK(core.wanted() == 0);
  CHECK(!core.halted());
  core.on_exit(exit_of("good", Reason::PREEMPTED), {});
  CHECK(core.wanted() == 100);
  fail_thrice();
  CHECK(core.halted() == "a container ended");
}

TEST_CASE("the largest array, failing at random in every way, fits a report and a journal", "[large]") {
  wire::RunPlan plan;
  plan.command = {std::string(140'000, 'x')};
  plan.__isset.array = true;
  plan.array.indexes = fmt::format("1-{}", max_tasks);
  const ArrayTasks tasks(plan.array, "");
  ArrayCore core(TaskSet(tasks.size(), true), {});
  std::mt19937 random(1);
  TaskSet failed(tasks.size());
  run_all(core, 1, [&](Position task) {
    const auto drawn = random();
    failed[task] = drawn % 2 == 0;
    return failed[task] ? 1 + static_cast<int>(drawn / 2 % 100) : 0;
  });

  const auto report = array_report(plan, tasks, core, {}, true);
  CHECK(report.json.size() < mib);
  const auto fields = json::parse(report.json).as_object();
  CHECK((unpack(plan_to_retry(fields).value().array.selection, tasks.size()) == failed));
  std::int64_t listed = 0;
  for (const auto& group : fields.at("failed_tasks").as_array()) listed += group.at("count").as_int64();
  CHECK(listed == core.counts().failed);

  ArrayCore successor(TaskSet(tasks.size(), true), {});
  std::size_t size = 0;
  while (const auto entry = core.take_settled()) {
    const auto bytes = rpc::encode(*entry);
    size += bytes.size();
    successor.replay(rpc::decode<wire::SettledTasks>(bytes));
  }
  CHECK(size < 15 * mib);
  CHECK((successor.outcomes() == core.outcomes()));
}

TEST_CASE("indexes are read as ranges, lists and steps") {
  CHECK(parse_indexes("7") == Indexes{7});
  CHECK(parse_indexes("0-10:5, 3,007") == Indexes{0, 3, 5, 7, 10});
  CHECK(parse_indexes("1-4:2,2-4:2,1-3") == Indexes{1, 2, 3, 4});
  CHECK(parse_indexes("5-6:9007199254740991") == Indexes{5});
  for (const char* bad : {"", "1,", "-1", "1-", "5-1", "1-2-3", "1-9:0", "1-9:-1", "1:2", "1-9:1:1", "1.5", "1e3",
                          "99999999999999999999"}) {
    INFO(bad);
    CHECK(test::error_of([&] { parse_indexes(bad); }).code() == Code::invalid);
  }
  CHECK(test::error_of([] { parse_indexes("0-9007199254740991"); }).code() == Code::limit);
}

TEST_CASE("indexes are written compactly, in the form that is read") {
  CHECK(written({1, 2, 3, 5, 9, 10, 20, 30, 40, 42}) == "1-3,5,9-10,20-40:10,42");
  CHECK(written({1, 5, 11, 19, 29}, 4) == "1,5,...");
  std::mt19937 random(2);
  for (int round = 0; round < 500; ++round) {
    Indexes indexes{static_cast<std::int64_t>(random() % 3)};
    while (random() % 20 != 0) indexes.push_back(indexes.back() + 1 + static_cast<std::int64_t>(random() % 3));
    REQUIRE(parse_indexes(written(indexes)) == indexes);
  }
}

TEST_CASE("lines are the same however the file was saved, and keep their numbers") {
  for (const char* saved : {"a b\n\n c\n", "a b\r\n\r\n c\r\n", "a b\r\r c",
                            "\xEF\xBB\xBF"
                            "a b\n\n c"}) {
    const auto lines = client::TaskLines::parse(saved, "list");
    CHECK(lines.text == "a b\n\n c\n");
    CHECK(lines.is_task == std::vector{true, false, true});
  }
  const auto refusal = [](const std::string& bytes) {
    return test::error_of([&] { client::TaskLines::parse(bytes, "list"); });
  };
  CHECK(test::mentions(refusal({"a\nb\0c\n", 6}), "list, line 2: it holds a NUL"));
  CHECK(test::mentions(refusal({"\xFF\xFEx\0", 4}), "UTF-16"));
  CHECK(test::mentions(refusal(" \n\t\n"), "no line to run"));
  CHECK(test::mentions(refusal(std::string(70'000, 'x')), "line 1: it is longer than"));
}

}  // namespace
}  // namespace heddle::shell
