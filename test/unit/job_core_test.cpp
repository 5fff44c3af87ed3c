// Drives the MapReduce master's core with a pretend cluster, through seeded runs with faults.
#include "appmaster/mapreduce/job_core.h"

#include "common/json.h"
#include "test/unit/records.h"

namespace heddle::mr {
namespace {

using Outcome = wire::TaskOutcome;

struct Shape {
  int maps = 1;
  int reducers = 1;
  int slots = 1;
  int fault_percent = 0;
  std::map<std::string, std::string> properties;
};

/// A map's "records" are its digest. A reducer's file is named for all that it read, so disagreement shows.
class World final : public Driver {
 public:
  World(const Shape& shape, int seed) : shape_(shape), random_(seed) {
    job.request.slots = shape.slots * (seed % 3 == 0 ? 8 : 1);  // Other tenants may hold most of the cluster.
    job.request.properties = shape.properties;
    job.request.properties.insert({{"mapreduce.map.maxattempts", "100"}, {"mapreduce.reduce.maxattempts", "100"}});
    auto& stage = job.plan.stages.emplace_back();
    stage.splits.resize(shape.maps);
    stage.reducers = shape.reducers;
  }

  void run() {
    core.emplace(job, ApplicationId{1, 1}, 1, *this);
    core->start({});
    for (int turn = 0; !files && !failure; ++turn) {
      if (turn == 100'000) FAIL("the job never ends");
      faulty_ = turn < 2000 && static_cast<int>(random_.below(100)) < shape_.fault_percent;
      take_turn();
    }
  }

  wire::JobDescription job;
  std::optional<JobCore> core;
  std::optional<std::vector<std::string>> files;
  std::optional<std::string> failure;
  std::function<void(const wire::TaskAssignment&, wire::TaskResult&)> on_result = [](const auto&, auto&) {};
  int launches = 0;
  int maps_done = 0;
  std::optional<int> maps_done_at_first_reducer;
  std::map<int, std::int64_t> reducers_by_maps_done;
  int borrowed = 0;

 private:
  struct Container {
    Kind kind;
    std::string node;
    bool released = false;
    std::optional<wire::TaskAssignment> task;
    int known = 0;
    std::map<int, std::int64_t> read;
  };

  void ask(Kind kind, int count, const std::map<std::string, int>& /*hosts*/) override { asks_[kind] = count; }
  void release(const std::string& container) override { containers_.at(container).released = true; }
  void outputs_changed() override {}
  void discard(std::vector<std::string> /*files*/) override {}
  void succeed(std::vector<std::string> published) override { files = std::move(published); }
  void fail(const std::string& message) override { failure = message; }

  void take_turn() {
    if (std::ssize(containers_) < shape_.slots && random_.below(2) == 0) return grant();
    if (containers_.empty()) return;
    const auto id = std::next(containers_.begin(), static_cast<int>(random_.below(containers_.size())))->first;
    auto& container = containers_.at(id);
    if (container.released) return exit(id, wire::ExitReason::STOPPED);
    if (faulty_) return cause_fault(id);
    if (!container.task) return report(id, nullptr);
    container.task->name.is_map ? finish(id, Outcome::SUCCEEDED) : gather(id);
  }

  void grant() {
    const auto kind = asks_[Kind::reduce] > 0 ? Kind::reduce : Kind::map;
    if (asks_[kind] == 0) return;
    wire::NodeAddress node;
    node.name = fmt::format("node-{}", random_.below(3));
    const auto id = fmt::format("container-{}", ++launches);
    containers_.emplace(id, Container{kind, node.name});
    containers_.at(id).released = !core->on_granted(id, kind, node);
  }

  void exit(const std::string& id, wire::ExitReason::type reason) {
    wire::ContainerExit exit;
    exit.container_id = id;
    exit.reason = reason;
    containers_.erase(id);
    core->on_exit(exit, {});
  }

  void cause_fault(const std::string& id) {
    const auto node = containers_.at(id).node;
    const bool busy = containers_.at(id).task.has_value();
    switch (random_.below(5)) {
      case 0: return busy ? finish(id, Outcome::FAILED) : void();
      case 1: return busy ? exit(id, wire::ExitReason::SIGNALED) : void();
      case 2: return core->on_yield(id);
      case 3: return busy && !containers_.at(id).read.empty() ? finish(id, Outcome::ABANDONED) : void();
      default:
        for (const auto& [other, container] : std::map(containers_)) {
          if (container.node == node) exit(other, wire::ExitReason::NODE_LOST);
        }
        core->on_node_lost(node);
    }
  }

  void gather(const std::string& id) {
    auto& container = containers_.at(id);
    if (std::ssize(container.read) == container.task->maps) return finish(id, Outcome::SUCCEEDED);
    wire::MapOutputsRequest request;
    request.attempt_id = container.task->attempt_id;
    request.known_outputs = container.known;
    const auto news = core->map_outputs(id, request);
    if (!news) return;
    if (news->abandon) return finish(id, Outcome::ABANDONED);
    for (std::size_t i = 0; i < news->maps.size(); ++i, ++container.known) {
      if (news->maps[i] >= 0) container.read.emplace(news->maps[i], news->index_offsets[i]);
    }
  }

  void finish(const std::string& id, Outcome::type outcome) {
    auto& container = containers_.at(id);
    const auto& task = container.task.value();
    wire::TaskResult result;
    result.attempt_id = task.attempt_id;
    result.outcome = outcome;
    result.counters["Test"][task.name.is_map ? "maps" : "reducers"] = 1;
    result.shuffle_file = id;
    result.index_offset = result.digest = static_cast<std::int64_t>(random_.below(4) == 0);
    if (task.name.is_map) {
      reducers_by_maps_done[maps_done] =
          std::ranges::count_if(containers_, [](const auto& entry) { return entry.second.kind == Kind::reduce; });
      maps_done += outcome == Outcome::SUCCEEDED ? 1 : 0;
    } else {
      auto& name = result.files.emplace_back(fmt::format("{}:", task.name.index));
      for (const auto& [map, records] : container.read) name += std::to_string(records);
      if (outcome == Outcome::ABANDONED && faulty_) result.bad_outputs.emplace_back().position = container.known - 1;
    }
    on_result(task, result);
    report(id, &result);
  }

  void report(const std::string& id, const wire::TaskResult* result) {
    wire::NextTaskRequest request;
    if (result != nullptr) request.__set_finished(*result);
    const auto next = core->next_task(id, request, {});
    if (files || failure) return;
    // The answer may be lost, and the call repeated.
    if (random_.below(8) == 0 && core->next_task(id, request, {}).task.attempt_id != next.task.attempt_id)
      FAIL("two tasks");
    if (!next.__isset.task) return exit(id, wire::ExitReason::EXITED);
    auto& container = containers_.at(id);
    if (kind_of(next.task.name) != container.kind) ++borrowed;
    if (!next.task.name.is_map && !maps_done_at_first_reducer) maps_done_at_first_reducer = maps_done;
    container = {container.kind, container.node, container.released, next.task};
  }

  Shape shape_;
  test::Random random_;
  bool faulty_ = false;
  std::map<Kind, int> asks_;
  std::map<std::string, Container> containers_;
};

std::int64_t counter(const World& world, const char* group, const char* name) {
  return json::parse(world.core->report().json).at("counters").at(group).at(name).as_int64();
}

TEST_CASE("under any faults a job ends, each task counts once, and all reducers read the same maps") {
  int borrowed = 0;
  for (int seed = 0; seed < 400; ++seed) {
    INFO("seed " << seed);
    test::Random random(seed);
    const auto up_to = [&](std::size_t most) { return 1 + static_cast<int>(random.below(most)); };
    Shape shape{up_to(25), up_to(6), up_to(5), up_to(8)};
    if (seed % 2 == 0)
      shape.properties["mapreduce.job.reduce.slowstart.completedmaps"] = fmt::format("{}", seed % 11 / 10.0);
    World world(shape, seed);
    world.run();
    if (world.failure) FAIL(*world.failure);
    REQUIRE(std::ssize(world.files.value()) == shape.reducers);
    std::set<std::string> versions;
    for (const auto& file : world.files.value()) versions.insert(file.substr(file.find(':') + 1));
    REQUIRE(versions.size() == 1);
    REQUIRE(std::ssize(*versions.begin()) == shape.maps);
    REQUIRE(counter(world, "Test", "maps") == shape.maps);
    REQUIRE(counter(world, "Test", "reducers") == shape.reducers);
    borrowed += world.borrowed;
  }
  CHECK(borrowed > 0);
}

TEST_CASE("on one slot, one container runs every map and one more every reducer") {
  World world({50, 10, 1}, 1);
  world.run();
  CHECK(world.files.value().size() == 10);
  CHECK(world.launches == 2);
  CHECK(world.borrowed == 0);
}

TEST_CASE("reducers start once no map waits, or as slow start says") {
  const auto maps_done_first = [](const std::string& slow_start) {
    Shape shape{200, 4, 10};
    if (!slow_start.empty()) shape.properties["mapreduce.job.reduce.slowstart.completedmaps"] = slow_start;
    World world(shape, 1);
    world.run();
    return world.maps_done_at_first_reducer.value();
  };
  CHECK(maps_done_first("") >= 190);
  CHECK(maps_done_first("1") == 200);
  const auto early = maps_done_first("0.3");
  CHECK(early >= 60);
  CHECK(early < 120);
}

TEST_CASE("under slow start, reducers ramp up with the maps that are done, to half of the job's room") {
  World world({1000, 100, 100, 0, {{"mapreduce.job.reduce.slowstart.completedmaps", "0.05"}}}, 1);
  world.run();
  CHECK(world.reducers_by_maps_done.at(49) == 0);
  CHECK(world.reducers_by_maps_done.at(205) == 20);
  CHECK(world.reducers_by_maps_done.at(800) == 50);
}

TEST_CASE("a task gets its attempts, unless its failure is sure to repeat") {
  const auto outcome = GENERATE(Outcome::FAILED, Outcome::FAILED_FOR_GOOD);
  World world({1, 1, 1, 0, {{"mapreduce.map.maxattempts", "3"}}}, 1);
  world.on_result = [&](const auto&, wire::TaskResult& result) {
    result.outcome = outcome;
    result.stderr_tail = "its last words";
  };
  world.run();
  CHECK(world.failure.value().find("its last words") != std::string::npos);
  CHECK(counter(world, "Job Counters", "Failed map tasks") == (outcome == Outcome::FAILED ? 3 : 1));
}

TEST_CASE("a loop runs until its counter is zero, and each round reads the last one's output") {
  World world({2, 1, 2}, 1);
  auto& body = world.job.plan.stages.emplace_back();
  body.reducers = 1;
  body.sources.emplace_back().feedback = 1;
  body.__isset.loop = true;
  std::tie(body.loop.first_stage, body.loop.max_rounds, body.loop.counter_group, body.loop.counter_name) =
      std::tuple(1, 9, "Test", "left");
  std::vector<std::int64_t> sizes_read;
  world.on_result = [&](const wire::TaskAssignment& task, wire::TaskResult& result) {
    result.files.clear();
    if (task.name.is_map) return task.stage == 1 ? sizes_read.push_back(task.split.size) : void();
    result.next_stage_bytes = 100 + task.name.step;
    result.counters["Test"]["left"] = 3 - task.name.step;
  };
  world.run();
  CHECK(sizes_read == std::vector<std::int64_t>{100, 101, 102});
}

}  // namespace
}  // namespace heddle::mr
