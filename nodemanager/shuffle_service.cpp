#include "nodemanager/shuffle_service.h"

#include "common/ids.h"
#include "common/units.h"
#include "wire/container.h"

namespace heddle::nm {
namespace {

wire::RangeResults read_ranges(const File& folder, const std::vector<wire::ShuffleRange>& ranges, std::string& bytes) {
  std::size_t total = 0;
  for (const auto& range : ranges) {
    if (range.offset < 0 || range.length < 0 || (total += range.length) > rpc::max_attachment_size) {
      throw Error(Code::limit, "one call may read at most {}", format_bytes(rpc::max_attachment_size));
    }
  }
  bytes.resize(total);
  std::size_t filled = 0;
  wire::RangeResults results;
  File file;
  std::string_view open_name;
  for (const auto& range : ranges) {
    auto& failure = results.errors.emplace_back();
    try {
      if (!file || range.name != open_name) file = open_plain_file(folder, range.name);
      open_name = range.name;
      const auto length = static_cast<std::size_t>(range.length);
      if (file.read_at(range.offset, bytes.data() + filled, length) < length) {
        throw Error(Code::io, "{} is cut short", file.path());
      }
      filled += length;
    } catch (const Error& error) {
      failure = error.what();
    }
  }
  bytes.resize(filled);
  return results;
}

}  // namespace

ShuffleService::ShuffleService(std::string prefix, rpc::Server::Authenticate authenticate)
    : prefix_(std::move(prefix)), server_(loop_, std::move(authenticate)) {
  const std::vector containers = {rpc::Role::container, rpc::Role::master};
  server_.on(wire::shuffle_protocol::open_shuffle_file, containers, [this](auto& call) {
    if (!call.local) throw Error(Code::invalid, "a descriptor cannot cross TCP. Use read_shuffle_ranges.");
    call.reply({}, {"", open_plain_file(folder_of(call.caller), call.request.name).release()});
  });
  server_.on(wire::shuffle_protocol::read_shuffle_ranges, containers, [this](auto& call) {
    std::string bytes;
    const auto results = read_ranges(folder_of(call.caller), call.request.ranges, bytes);
    call.reply(results, {std::move(bytes)});
  });
}

ShuffleService::~ShuffleService() {
  loop_.stop();
  if (thread_.joinable()) thread_.join();
}

void ShuffleService::start() {
  thread_ = std::thread([this] { loop_.run(); });
}

File ShuffleService::folder_of(const rpc::Identity& caller) const {
  return {prefix_ + ContainerId::parse(caller.subject).application.str(), O_PATH | O_DIRECTORY | O_NOFOLLOW};
}

}  // namespace heddle::nm
