#include "nodemanager/file_cache.h"

#include "common/log.h"
#include "common/text.h"
#include "wire/staging.h"

namespace heddle::nm {
namespace {

std::string packed_path(const std::string& path) { return path + ".packed"; }

}  // namespace

// One thread, so that the writes and the removal of a file happen in the order asked.
FileCache::FileCache(EventLoop& loop, rpc::Client& resourcemanager, std::string prefix, std::int64_t /*size_limit*/)
    : loop_(loop), resourcemanager_(resourcemanager), prefix_(std::move(prefix)), disk_(loop, 1) {
  if (!prefix_.ends_with('/')) return;
  remove_tree(absolute_path(prefix_));
  make_directory(prefix_);
}

std::string FileCache::path_of(const UnixAccount& user, const wire::StagedFile& file) const {
  return fmt::format("{}{}-{}{}", prefix_, to_hex(user.name), file.hash,
                     file.kind == wire::FileKind::ARCHIVE ? ".d" : "");
}

void FileCache::fetch(const std::string& application, const UnixAccount& user,
                      const std::vector<wire::StagedFile>& files, const Done& done) {
  const auto awaited = std::make_shared<std::size_t>(files.size() + 1);
  const auto one_less = [awaited, done](const std::optional<Error>& error) {
    if (*awaited == 0) return;
    *awaited = error ? 0 : *awaited - 1;
    if (*awaited == 0) done(error);
  };
  for (const auto& file : files) {
    const auto [position, is_new] = entries_.try_emplace(path_of(user, file));
    auto& entry = position->second;
    entry.applications.insert(application);
    entry.ready ? one_less({}) : void(entry.waiting.emplace_back(one_less));
    if (!is_new) continue;
    entry.path = position->first;
    entry.file = file;
    download(entry, 0);
  }
  one_less({});
}

void FileCache::download(Entry& entry, std::int64_t offset) {
  wire::ReadStagedRequest request;
  request.application_id = *entry.applications.begin();
  request.hash = entry.file.hash;
  request.offset = offset;
  resourcemanager_.call(wire::staging_protocol::read_staged, request, {},
                        entry.lifetime.guard([this, &entry, request](auto& result) {
                          if (!result.error) return store(entry, request.offset, std::move(result.attachment.bytes));
                          // The application that we asked for may have ended, while another still waits for the file.
                          if (entry.applications.size() > 1 || !entry.applications.contains(request.application_id)) {
                            entry.applications.erase(request.application_id);
                            return download(entry, request.offset);
                          }
                          finish(entry, Error(Code::io, "{}", result.error->what()));
                        }));
}

void FileCache::store(Entry& entry, std::int64_t offset, std::string bytes) {
  const bool archive = entry.file.kind == wire::FileKind::ARCHIVE;
  const bool last = bytes.size() < rpc::max_attachment_size;
  const auto next = offset + std::ssize(bytes);
  disk_.run(
      [incoming = entry.incoming, path = entry.path, hash = entry.file.hash, bytes = std::move(bytes), archive, last] {
        if (!*incoming) incoming->emplace(archive ? packed_path(path) : path, hash, 0500);
        (*incoming)->append(bytes);
        if (last) (*incoming)->finish(false);
        if (last && archive) make_directory(path);
      },
      entry.lifetime.guard([=, this, &entry](const std::optional<Error>& error) {
        if (error) return finish(entry, Error(Code::io, "{}", error->what()));
        if (!last) return download(entry, next);
        archive ? unpack(entry) : finish(entry, {});
      }));
}

/// In a process of its own, which has its own working directory and cannot harm the daemon.
void FileCache::unpack(Entry& entry) {
  try {
    const File packed(packed_path(entry.path), O_RDONLY);
    const auto complaint = std::make_shared<Pipe>(make_pipe());
    auto command = own_command(unpack_command);
    command.directory = entry.path;
    command.descriptors = {packed.fd(), complaint->write.get(), -1};
    entry.unpacker.emplace(loop_, command).when_exited([this, &entry, complaint](ExitStatus status) {
      remove(packed_path(entry.path));
      if (status.success()) return finish(entry, {});
      const auto reason = read_all(complaint->read.get(), "a pipe");
      finish(entry, Error(Code::invalid, "{}", reason.empty() ? "the unpacker " + status.str() : reason));
    });
    complaint->write.reset();
  } catch (const Error& error) {
    finish(entry, Error(Code::io, "{}", error.what()));
  }
}

void FileCache::finish(Entry& entry, const std::optional<Error>& error) {
  const auto waiting = std::exchange(entry.waiting, {});
  std::optional<Error> named;
  if (error) {
    named = error->within(fmt::format("cannot prepare '{}'", entry.file.name));
    const auto path = entry.path;
    entries_.erase(path);
    remove(path);
  } else {
    entry.ready = true;
    entry.unpacker.reset();
  }
  for (const auto& done : waiting) done(named);
}

void FileCache::release(const std::string& application, const std::function<void()>& done) {
  bool removing = false;
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    entry->second.applications.erase(application);
    if (!entry->second.applications.empty()) {
      ++entry;
      continue;
    }
    const auto path = entry->first;
    entry = entries_.erase(entry);
    remove(path);
    removing = true;
  }
  removing ? disk_.run([] {}, [done](const auto&) { done(); }) : done();
}

void FileCache::remove(const std::string& path) {
  disk_.run(
      [path] {
        remove_tree(path);
        remove_tree(packed_path(path));
      },
      log::warn_on_error);
}

}  // namespace heddle::nm
