// sweep N COMMAND...: runs the command with POINT=0 to N-1. A master that takes over skips the finished points.
#include <heddle/master.h>

using namespace heddle::sdk;

struct Sweep : Master {
  Sweep(int count, std::vector<std::string> words) : points(count), command(std::move(words)) {}

  void on_registered(const Registration& registration) override {
    for (int point = 0; point < points; ++point) waiting.insert(std::to_string(point));
    for (const auto& finished : registration.journal) waiting.erase(finished);
    carry_on();
  }
  void on_granted(const Grant& grant) override {
    if (waiting.empty()) return release(grant.container_id);
    const auto point = running[grant.container_id] = waiting.extract(waiting.begin()).value();
    launch(grant, command, {{"POINT", point}});
  }
  void on_exit(const Exit& exit) override {
    const auto entry = running.extract(exit.container_id);
    if (!entry) return;
    if (failed(exit)) return fail("point " + entry.mapped() + " " + exit.message + "\n" + exit.stderr_tail);
    succeeded(exit) ? journal(entry.mapped()) : void(waiting.insert(entry.mapped()));
    carry_on();
  }
  void on_yield(const std::string& container) override { stop(container); }

  void carry_on() {
    const int done = points - static_cast<int>(waiting.size() + running.size());
    progress(1.0 * done / points, std::to_string(done) + " of " + std::to_string(points) + " points");
    done == points ? succeed() : ask({.millicores = 1000, .memory = 256 << 20}, static_cast<int>(waiting.size()));
  }

  int points;
  std::vector<std::string> command;
  std::set<std::string> waiting;
  std::map<std::string, std::string> running;  // Each container's point.
};

int main(int argc, char** argv) { return argc < 3 ? 2 : Sweep(std::stoi(argv[1]), {argv + 2, argv + argc}).run(); }
