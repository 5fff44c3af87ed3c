#include "resourcemanager/audit.h"

#include <fmt/chrono.h>

#include "common/json.h"
#include "common/units.h"

namespace heddle::rm {
namespace {

constexpr int older_files = 15;
constexpr int refusals_a_minute = 200;
constexpr std::size_t longest_text = 500;

}  // namespace

Audit::Audit(const std::string& file) {
  if (!file.empty()) file_.emplace(file, 64 * mib, older_files);
}

void Audit::done(const rpc::Identity& caller, std::string_view action, std::string_view subject,
                 std::string_view detail) {
  write(caller, action, "done", subject, detail);
}

void Audit::refused(const rpc::Identity& caller, std::string_view action, const Error& error) {
  if (Clock::now() >= minute_ends_) {
    refusals_.clear();
    minute_ends_ = Clock::now() + 1min;
  }
  const int count = ++refusals_[caller.user.empty() ? caller.peer : caller.user];
  if (count > refusals_a_minute) return;
  write(caller, action, "refused", "",
        count < refusals_a_minute ? error.what() : "further refusals in this minute are not recorded");
}

void Audit::write(const rpc::Identity& caller, std::string_view action, std::string_view outcome,
                  std::string_view subject, std::string_view detail) {
  if (!file_) return;
  const auto now = wall_millis();
  const bool is_node = caller.role == rpc::Role::node;
  const auto text = [](std::string_view bytes) { return json_text(bytes.substr(0, longest_text)); };
  const json::object line = {{"time", fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(now / 1000), now % 1000)},
                             {"user", text(is_node ? "" : caller.user)},
                             {"as", text(caller.subject)},
                             {"from", text(caller.peer)},
                             {"action", text(action)},
                             {"outcome", text(outcome)},
                             {"subject", text(subject)},
                             {"detail", text(detail)}};
  file_->write(json::serialize(line));
}

}  // namespace heddle::rm
