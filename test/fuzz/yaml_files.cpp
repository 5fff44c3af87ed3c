// The YAML files that users write: a refusal names the file, and what is accepted keeps its reader's promises.
#include "client/app_file/app_file.h"
#include "common/config.h"
#include "test/fuzz/fuzz.h"
#include "thrift/codec.h"
#include "thrift/launch_spec.h"

namespace heddle::fuzz {
namespace {

template <class Parse>
auto accepted_or_named(const std::string& file, Parse parse) {
  return accepted([&] {
    try {
      return parse();
    } catch (const Error& error) {
      HEDDLE_CHECK(std::string_view(error.what()).find(file) != std::string_view::npos);
      throw;
    }
  });
}

const Fuzzer configuration("configuration", [](std::string_view input) {
  const auto config = accepted_or_named("my.yaml", [&] { return Config::parse(std::string(input), "my.yaml"); });
  if (!config) return;
  HEDDLE_CHECK(config->nodes.timeout > 0s && config->applications.attempts > 0 && config->limits.staged_bytes > 0);
  const auto& policy = config->policy;
  HEDDLE_CHECK(!policy.queues.empty() && policy.master_share >= 0 && policy.master_share <= whole);
  std::map<int, std::int64_t> guaranteed;
  for (int position = 0; const auto& queue : policy.queues) {
    HEDDLE_CHECK(queue.parent < position++ && (queue.parent < 0 || !policy.queues.at(queue.parent).leaf));
    HEDDLE_CHECK(policy.find(queue.name) == &queue && is_plain_word(last_part(queue.name)) && queue.weight > 0);
    HEDDLE_CHECK((guaranteed[queue.parent] += queue.guarantee.proportion.value_or(0)) <= whole);
    if (queue.leaf) HEDDLE_CHECK(&policy.leaf_named(queue.name) == &queue);
  }
  for (const auto& mapping : policy.mappings) HEDDLE_CHECK(policy.leaf_named(mapping.queue).leaf);
});

const Fuzzer application("app-file", [](std::string_view input) {
  const auto app = accepted_or_named("app.yaml", [&] {
    return client::AppFile::parse(Yaml::parse(std::string(input), "app.yaml"), "/project/app.yaml", {});
  });
  if (!app) return;
  // What the ResourceManager would refuse, with no line to show, has been refused here.
  if (!app->plan) rpc::check_launch_spec(app->submission.master);
  rpc::from_wire(app->submission.master_size);
  for (const auto& size : app->submission.container_sizes) rpc::from_wire(size);
  if (app->plan) HEDDLE_CHECK(!app->plan->services.empty());
});

}  // namespace
}  // namespace heddle::fuzz
