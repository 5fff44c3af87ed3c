#include "resourcemanager/staging.h"

#include "common/log.h"
#include "common/text.h"
#include "resourcemanager/core.h"

namespace heddle::rm {

// One thread, so that the writes and the removal of a file happen in the order asked.
Staging::Staging(EventLoop& loop, std::string directory, bool durable, std::int64_t /*user_quota*/)
    : directory_(std::move(directory)), durable_(durable), disk_(loop, 1) {
  make_directory(directory_);
}

void Staging::serve(rpc::Server& server, const Core& core, KeepReserved keep_reserved) {
  server.on(wire::staging_protocol::stage_file, {rpc::Role::user}, [this, keep_reserved](auto& call) {
    const auto id = ApplicationId::parse(call.request.application_id);
    keep_reserved(id, call.caller.user);
    receive(id, call.caller.user, call.request, std::move(call.attachment), call.reply);
  });
  server.on(wire::staging_protocol::read_staged, {rpc::Role::node}, [this, &core](auto& call) {
    const auto id = ApplicationId::parse(call.request.application_id);
    const auto& record = core.record(id);
    if (!record.nodes.contains(call.caller.subject))
      throw Error(Code::denied, "{} does not run on this node", id.str());
    read(id, record.info.user, call.request.hash, call.request.offset, call.reply);
  });
}

std::string Staging::path_of(const std::string& user, const std::string& hash) const {
  if (!is_sha256_hex(hash)) throw Error(Code::invalid, "'{}' is not a SHA-256 hash in lower-case hexadecimal", hash);
  return fmt::format("{}/{}-{}", directory_, to_hex(user), hash);
}

bool Staging::holds(const ApplicationId& id, const std::string& path) const {
  const auto holder = holders_.find(id);
  return holder != holders_.end() && holder->second.files.contains(path);
}

void Staging::hold(const ApplicationId& id, const std::string& path) {
  if (holders_[id].files.insert(path).second) ++hold_counts_[path];
}

void Staging::adopt(const ApplicationId& id, const std::string& user, const std::vector<wire::StagedFile>& files) {
  for (const auto& file : files) hold(id, path_of(user, file.hash));
}

void Staging::remove_unheld() {
  for (const auto& name : list_directory(directory_)) remove_if_unheld(fmt::format("{}/{}", directory_, name));
}

void Staging::receive(const ApplicationId& id, const std::string& user, const wire::StageFileRequest& piece,
                      std::string bytes, const rpc::Reply<wire::StageFileResponse>& reply) {
  const auto path = path_of(user, piece.hash);
  const auto answer = [reply](std::int64_t offset) {
    wire::StageFileResponse response;
    response.offset = offset;
    reply(response);
  };
  if (hold_counts_.contains(path)) {
    hold(id, path);
    return answer(piece.size);
  }
  auto& upload = holders_[id].uploads[path];
  if (piece.offset != upload.received) {
    // Behind any write that is under way, since an answer of `size` promises a checked file.
    return disk_.run([] {}, [answer, offset = upload.received](const auto&) { answer(offset); });
  }
  if (std::ssize(bytes) > piece.size - piece.offset) throw Error(Code::invalid, "a staged file is longer than it said");
  upload.received += std::ssize(bytes);
  const bool last = upload.received == piece.size;
  if (last) ++arriving_[path];
  disk_.run(
      [file = upload.file, path, hash = piece.hash, bytes = std::move(bytes), last, durable = durable_] {
        if (!*file) file->emplace(path, hash, 0600);
        (*file)->append(bytes);
        if (last) (*file)->finish(durable);
      },
      [=, this, offset = upload.received](const std::optional<Error>& error) {
        const bool wanted = holders_.contains(id);
        if (wanted && (error || last)) holders_.at(id).uploads.erase(path);
        if (last && --arriving_[path] == 0) arriving_.erase(path);
        if (last && wanted && !error) hold(id, path);
        if (last) remove_if_unheld(path);
        error ? reply.fail(*error) : answer(offset);
      });
}

void Staging::require(const ApplicationId& id, const std::string& user,
                      const std::vector<wire::StagedFile>& files) const {
  for (const auto& file : files) {
    if (!holds(id, path_of(user, file.hash))) throw Error(Code::not_found, "'{}' has not been staged", file.name);
  }
}

void Staging::read(const ApplicationId& id, const std::string& user, const std::string& hash, std::int64_t offset,
                   const rpc::Reply<wire::Empty>& reply) {
  const auto path = path_of(user, hash);
  if (!holds(id, path)) throw Error(Code::not_found, "{} has staged no file with the hash {}", id.str(), hash);
  const auto bytes = std::make_shared<std::string>();
  disk_.run(
      [=] {
        const File file(path, O_RDONLY);
        *bytes = file.read_at(offset, std::clamp<std::int64_t>(file.size() - offset, 0, rpc::max_attachment_size));
      },
      [=](const std::optional<Error>& error) { error ? reply.fail(*error) : reply({}, {std::move(*bytes)}); });
}

void Staging::release(const ApplicationId& id) {
  const auto holder = holders_.extract(id);
  if (!holder) return;
  for (const auto& path : holder.mapped().files) {
    if (--hold_counts_.at(path) == 0) hold_counts_.erase(path);
    remove_if_unheld(path);
  }
}

void Staging::remove_if_unheld(const std::string& path) {
  if (hold_counts_.contains(path) || arriving_.contains(path)) return;
  disk_.run([path] { remove_tree(path); }, log::warn_on_error);
}

}  // namespace heddle::rm
