#include "client/shipment.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "common/archive.h"
#include "common/crypto.h"
#include "common/text.h"
#include "common/units.h"
#include "mrruntime/job/files.h"
#include "thrift/launch_spec.h"
#include "wire/staging.h"

namespace heddle::client {
namespace {

bool ends_with_any(const std::string& path, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [lower = to_lower(path)](auto ending) { return lower.ends_with(ending); });
}

/// A script without what Windows added to it, or nothing if it is clean or is no script.
std::optional<std::string> cleaned_script(const storage::Entry& entry) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (entry.size > 16 * mib) return std::nullopt;
  const auto start = File(entry.path, O_RDONLY).read_at(0, 4 * kib);
  const auto skipped = start.starts_with(byte_order_mark) ? byte_order_mark.size() : 0;
  const bool is_script =
      start.substr(skipped).starts_with("#!") ||
      ends_with_any(entry.path, {".py", ".sh", ".bash", ".awk", ".sed", ".pl", ".rb", ".r", ".js", ".php"});
  if (is_script && (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF"))) {
    throw Error(Code::invalid, "the script {} is saved as UTF-16. Save it as UTF-8.", entry.path);
  }
  const auto first_end = start.find('\n');
  const bool crlf = first_end != std::string::npos && first_end > 0 && start[first_end - 1] == '\r';
  if (!is_script || (skipped == 0 && !crlf)) return std::nullopt;
  const auto text = read_file(entry.path);
  if (text.find('\0') != std::string::npos) return std::nullopt;  // A program with a binary part.
  std::string clean;
  for (auto i = skipped; i < text.size(); ++i) {
    if (!crlf || text.compare(i, 2, "\r\n") != 0) clean += text[i];
  }
  return clean;
}

File pack(const std::string& folder) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> temporary(std::tmpfile(), std::fclose);
  if (!temporary) throw_errno("cannot make a temporary file for {}", folder);
  File packed(Fd(::fcntl(::fileno(temporary.get()), F_DUPFD_CLOEXEC, 0)), folder);
  try {
    pack_folder(folder, packed.fd());
  } catch (const Error& error) {
    throw error.within("cannot ship " + folder);
  }
  return packed;
}

}  // namespace

void Shipment::add_file(const std::string& typed) { add_path(typed, false); }

void Shipment::add_archive(const std::string& typed) {
  add_path(typed, ends_with_any(mr::parse_shipped(typed).first,
                                {".jar", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst"}));
}

void Shipment::add_path(const std::string& typed, bool unpack) {
  const auto [path, name] = mr::parse_shipped(typed);
  const auto entry = storage::file_system(path).stat(path);
  if (!entry) throw Error(Code::not_found, "the file to ship, {}, does not exist.", path);
  const auto same = [&, &path = path, &name = name](const Item& item) {
    return item.path == path && item.file.name == name;
  };
  if (std::ranges::any_of(items_, same)) return;
  Item item{{}, path};
  item.file.name = name;
  item.file.kind = unpack || entry->is_directory ? wire::FileKind::ARCHIVE : wire::FileKind::FILE;
  if (entry->is_directory) {
    item.packed = pack(path);
  } else if (!unpack) {
    item.content = cleaned_script(*entry);
  }
  add(std::move(item));
}

void Shipment::add_content(const std::string& name, std::string content) {
  Item item;
  item.file.name = name;
  item.content = std::move(content);
  add(std::move(item));
}

void Shipment::add(Item item) {
  Sha256 hash;
  for (std::string bytes; !(bytes = read(item, item.file.size)).empty(); item.file.size += std::ssize(bytes))
    hash.add(bytes);
  item.file.hash = hash.hex();
  items_.push_back(std::move(item));
  rpc::check_files(files());
}

std::string Shipment::read(const Item& item, std::int64_t offset) {
  if (item.content) return item.content->substr(offset, rpc::max_attachment_size);
  const auto opened = item.packed ? File() : File(item.path, O_RDONLY);
  const File& file = item.packed ? item.packed : opened;
  return file.read_at(offset, std::clamp<std::int64_t>(file.size() - offset, 0, rpc::max_attachment_size));
}

std::vector<wire::StagedFile> Shipment::files() const {
  std::vector<wire::StagedFile> files;
  files.reserve(items_.size());
  for (const auto& item : items_) files.push_back(item.file);
  return files;
}

std::map<std::string, std::string> Shipment::local_paths() const {
  std::map<std::string, std::string> paths;
  for (const auto& item : items_) {
    if (!item.path.empty()) paths.emplace(item.file.name, item.path);
  }
  return paths;
}

void Shipment::stage(Cluster& cluster, const std::string& application_id) const {
  for (const auto& item : items_) {
    wire::StageFileRequest piece;
    piece.application_id = application_id;
    piece.hash = item.file.hash;
    piece.size = item.file.size;
    do {
      auto bytes = read(item, piece.offset);
      if (bytes.empty() != (piece.offset == piece.size) || std::ssize(bytes) > piece.size - piece.offset) {
        throw Error(Code::invalid, "{} changed while it was being shipped. Try again.", item.path);
      }
      piece.offset =
          cluster.call(wire::staging_protocol::stage_file, piece, {poll_deadline, std::move(bytes)}).response.offset;
    } while (piece.offset < piece.size);
  }
}

}  // namespace heddle::client
