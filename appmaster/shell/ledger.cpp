#include "appmaster/shell/ledger.h"

#include <unistd.h>

#include "wire/container.h"

namespace heddle::shell {
namespace {

/// One page, so that a kill cannot cut a write in two. A batch's outcomes take under half of it.
constexpr std::size_t ledger_size = 4096;
constexpr Duration read_deadline = 3s;

std::string name_of(const std::string& container) { return container + ".ledger"; }

}  // namespace

Ledger::Ledger(const rpc::ContainerEnvironment& environment)
    : file_(environment.shuffle_directory + "/" + name_of(environment.container_id), O_WRONLY | O_CREAT | O_EXCL) {
  file_.write(std::string(ledger_size, '\0'));  // Reads as an empty struct.
}

void Ledger::write(const wire::BatchReport& report) const {
  wire::BatchReport brief;
  brief.batch = report.batch;
  brief.outcomes = report.outcomes;
  file_.write_at(0, rpc::encode(brief));
}

void Ledger::remove() const { ::unlink(file_.path().c_str()); }

void Ledger::read(rpc::Client& shuffle, const std::string& container,
                  std::function<void(const std::optional<wire::BatchReport>&)> done) {
  wire::ReadRangesRequest request;
  auto& range = request.ranges.emplace_back();
  range.name = name_of(container);
  range.length = ledger_size;
  shuffle.call(wire::shuffle_protocol::read_shuffle_ranges, request, {read_deadline},
               [done = std::move(done)](auto& result) {
                 std::optional<wire::BatchReport> report;
                 try {
                   result.value();
                   report = rpc::decode<wire::BatchReport>(result.attachment.bytes);
                 } catch (const Error& error) {
                   fmt::print(stderr, "cannot read what a container had finished: {}\n", error.what());
                 }
                 done(report);
               });
}

}  // namespace heddle::shell
