#include "appmaster/sdk/ask_table.h"

#include "thrift/codec.h"

namespace heddle::sdk {

bool AskTable::set(std::int32_t priority, const Resources& size, const std::string& place, std::int32_t count,
                   std::int64_t call) {
  const auto key = key_of(priority, size, place);
  if (std::exchange(counts_[key], count) == count) return false;
  changed_in_[key] = call;
  return true;
}

void AskTable::count_grant(const wire::Grant& grant) {
  const auto lower = [&](const std::string& place) {
    auto& count = counts_[key_of(grant.priority, rpc::from_wire(grant.size), place)];
    if (count > 0) --count;
  };
  lower("");
  if (!grant.place.empty()) lower(grant.place);
}

std::vector<wire::Ask> AskTable::unconfirmed() const {
  std::vector<wire::Ask> asks;
  for (const auto& [key, call] : changed_in_) {
    auto& ask = asks.emplace_back();
    std::tie(ask.priority, ask.size.millicores, ask.size.memory_bytes, ask.size.named, ask.place) = key;
    ask.count = counts_.at(key);
  }
  return asks;
}

void AskTable::confirm(std::int64_t call) {
  std::erase_if(changed_in_, [&](const auto& entry) { return entry.second <= call; });
}

}  // namespace heddle::sdk
