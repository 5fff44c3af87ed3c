// How a cluster is shared: the part of the configuration that `heddle queue reload` replaces. See docs/queues.md.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/clock.h"

namespace heddle {

class Yaml;

/// Proportions are integers, in millionths.
constexpr std::int64_t whole = 1'000'000;
constexpr std::int32_t max_priority = 1000;

/// A proportion of every resource, or amounts of some.
struct Quota {
  std::optional<std::int64_t> proportion;
  std::map<std::string, std::int64_t> amounts;  ///< By "cpus" (in millicores), "memory" or a resource's name.

  bool given() const { return proportion || !amounts.empty(); }
  /// "30%" or "64 cores, 256 GiB"
  std::string str() const;
};

struct Account {
  std::string name;
  std::vector<std::string> groups;
  bool runs_cluster = false;

  /// `entries` are names, "@group" or "*".
  bool is_among(const std::vector<std::string>& entries) const;
};

/// Settings that children inherit have been copied into them.
struct QueueConfig {
  std::string name;  ///< With its parents: "research.vision".
  int parent = -1;   ///< Its position among the queues, or -1 at the top.
  bool leaf = true;
  Quota guarantee;
  Quota cap;
  std::int64_t weight = 1000;  ///< In thousandths.
  std::optional<std::int64_t> max_running;
  bool preemptible = true;

  bool fifo = false;
  Quota user_cap;
  std::optional<std::int64_t> user_max_running;
  std::vector<std::string> submit = {"*"};
  std::vector<std::string> admins;
};

struct Policy {
  /// Each parent comes before its children.
  std::vector<QueueConfig> queues = {{"default"}};

  struct Mapping {
    std::string who;  ///< As Account::is_among reads it.
    std::string queue;
  };
  std::vector<Mapping> mappings;

  struct Preemption {
    bool enabled = true;
    Duration grace = 15s;
    bool fair_share = true;  ///< Otherwise only guarantees are enforced.
    std::int64_t tolerance = whole / 20;
  } preemption;

  struct Placement {
    bool pack = false;
    Duration node_delay = 3s;
    Duration rack_delay = 3s;
  } placement;

  std::int64_t master_share = whole / 10;

  /// Takes its keys from the top of a configuration file.
  static Policy read(const Yaml& yaml);

  /// Null unless a queue has exactly this full name.
  const QueueConfig* find(std::string_view name) const;
  /// The leaf that a user means: by its full name, or by its last part if that is unique. Throws with the nearest.
  const QueueConfig& leaf_named(std::string_view typed) const;
  /// Where an application goes; `typed` may be empty. Throws unless the account may submit there.
  const QueueConfig& queue_for(const Account& account, std::string_view typed) const;
  bool mentions_groups() const;
};

/// "vision" for "research.vision".
std::string last_part(const std::string& queue);
/// A list, or one entry, for Account::is_among.
std::vector<std::string> read_accounts(const Yaml& yaml);

/// Letters, digits, '-' and '_': the names of queues, labels and resources.
bool is_plain_word(std::string_view text);
std::string parse_plain_word(std::string_view text);

}  // namespace heddle
