// What `heddle cluster check` finds, as the ResourceManager, nodes and the client all put it.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/event_loop.h"
#include "wire/access_types.h"

namespace heddle::rpc {

inline constexpr const char* marker_prefix = ".heddle-check-";

wire::Finding finding(std::string node, std::string kind, std::string message, std::string remedy);

/// Tries both of a node's ports. A finding's message follows the name of whoever tried: "cannot reach…".
void probe_node(EventLoop& loop, const wire::NodeAddress& node, const std::string& authority,
                const std::function<void(std::optional<wire::Finding>)>& done);

/// `ahead` is how far the clock of `host` is ahead of the ResourceManager's, give or take `doubt`.
std::optional<wire::Finding> clock_finding(const std::string& host, Duration ahead, Duration doubt);

}  // namespace heddle::rpc
