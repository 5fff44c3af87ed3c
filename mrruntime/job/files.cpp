#include "mrruntime/job/files.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <set>

#include "common/files.h"
#include "common/text.h"
#include "common/units.h"
#include "heddle/input.h"
#include "thrift/codec.h"
#include "wire/mapreduce_types.h"

namespace heddle::mr {
namespace {

constexpr std::string_view glob_characters = "*?[{\\";
constexpr std::size_t max_alternatives = 100'000;
constexpr int max_folder_depth = 64;

constexpr auto endings = std::to_array<std::pair<std::string_view, Compression>>({{".gz", Compression::gzip},
                                                                                  {".deflate", Compression::deflate},
                                                                                  {".bz2", Compression::bzip2},
                                                                                  {".zst", Compression::zstd},
                                                                                  {".gzip", Compression::gzip},
                                                                                  {".zstd", Compression::zstd}});

bool is_hidden(std::string_view name) { return name.starts_with('_') || name.starts_with('.'); }

std::string child(const std::string& folder, std::string_view name) {
  return fmt::format("{}/{}", folder == "/" ? "" : folder, name);
}

std::string unescaped(std::string_view pattern) {
  std::string plain;
  for (std::size_t i = 0; i < pattern.size(); ++i)
    plain += pattern[pattern[i] == '\\' && i + 1 < pattern.size() ? ++i : i];
  return plain;
}

/// The patterns that the first {a,b} stands for, or none if there is no such group.
std::vector<std::string> expand_first_group(const std::string& pattern) {
  std::vector<std::size_t> marks;  // The opening brace, its commas, and the closing one.
  int depth = 0;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const char c = pattern[i];
    if (c == '\\') ++i;
    if (c == '{') ++depth;
    if ((c == '{' || c == ',') && depth == 1) marks.push_back(i);
    if (c != '}' || depth == 0) continue;
    if (--depth > 0) continue;
    marks.push_back(i);
    std::vector<std::string> expanded;
    for (std::size_t k = 1; k < marks.size(); ++k) {
      expanded.push_back(pattern.substr(0, marks[0]) + pattern.substr(marks[k - 1] + 1, marks[k] - marks[k - 1] - 1) +
                         pattern.substr(i + 1));
    }
    return expanded;
  }
  return {};
}

std::set<std::string> expand_groups(const std::string& pattern) {
  std::set<std::string> plain;
  std::size_t steps = 0;
  for (std::vector<std::string> open = {pattern}; !open.empty();) {
    auto next = std::move(open.back());
    open.pop_back();
    const auto expanded = expand_first_group(next);
    if (expanded.empty()) plain.insert(std::move(next));
    open.insert(open.end(), expanded.begin(), expanded.end());
    if ((steps += expanded.size()) > max_alternatives) {
      throw Error(Code::limit, "{} stands for more than {} paths. Use * or ?.", pattern,
                  format_count(max_alternatives));
    }
  }
  return plain;
}

std::set<std::string> match(storage::FileSystem& files, const std::string& pattern) {
  std::set<std::string> matches;
  for (const auto& alternative : expand_groups(pattern)) {
    std::vector<std::string> paths = {"/"};
    for (const auto part : split(alternative, '/')) {
      if (part.empty()) continue;
      for (const auto& folder : std::exchange(paths, {})) {
        if (part.find_first_of("*?[") == std::string_view::npos) {
          paths.push_back(child(folder, unescaped(part)));
        } else if (files.is_directory(folder)) {
          for (const auto& name : files.list(folder)) {
            if (::fnmatch(std::string(part).c_str(), name.c_str(), 0) == 0) paths.push_back(child(folder, name));
          }
        }
      }
    }
    matches.insert(paths.begin(), paths.end());
  }
  return matches;
}

class Lister {
 public:
  explicit Lister(const Settings& settings)
      : recursive_(settings.flag("mapreduce.input.fileinputformat.input.dir.recursive", false)),
        skip_folders_(settings.flag("mapreduce.input.fileinputformat.input.dir.nonrecursive.ignore.subdirs", false)) {}

  void add_pattern(const std::string& pattern) {
    auto& files = storage::file_system(pattern);
    const auto plain = unescaped(pattern);
    // A name such as data[1].txt means itself if it is there.
    if (const auto entry = files.stat(plain)) {
      const auto name = base_name(plain);
      if (!is_hidden(name) || name == "..") return add(files, *entry, 0);
      throw Error(Code::not_found, "the input {} is hidden: names that start with '_' or '.' are not read. Rename it.",
                  plain);
    }
    bool matched = false;
    for (const auto& path : match(files, pattern)) {
      const auto entry = is_hidden(base_name(path)) ? std::nullopt : files.stat(path);
      if (entry) add(files, *entry, 0);
      matched = matched || entry;
    }
    if (matched) return;
    if (pattern.find_first_of("*?[{") == std::string::npos)
      throw Error(Code::not_found, "Input path does not exist: {}", plain);
    throw Error(Code::not_found, "Input pattern {} matches 0 files.", plain);
  }

  std::vector<storage::Entry> found;

 private:
  void add(storage::FileSystem& files, const storage::Entry& entry, int depth) {
    if (!entry.is_directory) return found.push_back(entry);
    if (depth > 0 && !recursive_) {
      if (skip_folders_) return;
      throw Error(Code::invalid,
                  "Not a file: {}. To read folders within the input, add "
                  "-D mapreduce.input.fileinputformat.input.dir.recursive=true",
                  entry.path);
    }
    if (depth > max_folder_depth) throw Error(Code::limit, "{} is over {} folders deep.", entry.path, max_folder_depth);
    for (const auto& name : files.list(entry.path)) {
      if (is_hidden(name)) continue;
      const auto path = child(entry.path, name);
      const auto inner = files.stat(path);
      if (!inner) throw Error(Code::not_found, "the input {} is a link to nothing. Remove it.", path);
      add(files, *inner, depth + 1);
    }
  }

  bool recursive_;
  bool skip_folders_;
};

}  // namespace

std::string resolve_pattern(std::string_view typed) {
  auto resolved = storage::resolve(typed);
  const auto here = absolute_path(".");
  if (typed.starts_with('/') || !resolved.starts_with(here)) return resolved;
  std::string escaped;
  for (const char c : here)
    escaped += glob_characters.find(c) == std::string_view::npos ? std::string{c} : std::string{'\\', c};
  return escaped + resolved.substr(here.size());
}

std::vector<storage::Entry> list_input(const std::vector<std::string>& patterns, const Planning& planning) {
  Lister lister(planning.settings);
  for (const auto& pattern : patterns) lister.add_pattern(resolve_pattern(pattern));
  for (const auto& file : lister.found) planning.protect(file.path);
  return std::move(lister.found);
}

Compression compression_of(const std::string& path) {
  const auto dot = path.rfind('.');
  const auto ending = dot == std::string::npos ? "" : to_lower(path.substr(dot));
  for (const auto& [known, codec] : endings) {
    if (ending == known) return codec;
  }
  for (const auto* other : {".snappy", ".lz4", ".lzo", ".xz", ".zip"}) {
    if (ending == other)
      throw Error(Code::invalid, "Heddle cannot read {}. Unpack it, or use gzip, bzip2 or zstd.", path);
  }
  return Compression::none;
}

std::string_view ending_of(Compression codec) {
  const auto* found = std::ranges::find_if(endings, [&](const auto& entry) { return entry.second == codec; });
  return found == endings.end() ? "" : found->first;
}

std::pair<std::string, std::string> parse_shipped(const std::string& typed) {
  const auto mark = path_exists(typed) ? std::string::npos : typed.rfind('#');
  auto path = storage::resolve(std::string_view(typed).substr(0, mark));
  auto name = mark == std::string::npos ? base_name(path) : typed.substr(mark + 1);
  return {std::move(path), std::move(name)};
}

void check_split_count(std::int64_t splits) {
  if (splits <= max_maps) return;
  throw Error(Code::limit, "the input would make more than {}. Ask for larger splits.", format_count(max_maps, "map"));
}

std::string describe(const InputPiece& piece) {
  return fmt::format("{}, bytes {}-{}", piece.path, piece.offset, piece.offset + piece.length);
}

Split make_split(const std::vector<InputPiece>& pieces) {
  Split split;
  wire::FilePieces data;
  for (const auto& piece : pieces) {
    auto& sent = data.pieces.emplace_back();
    std::tie(sent.path, sent.offset, sent.length, sent.aligned) =
        std::tie(piece.path, piece.offset, piece.length, piece.aligned);
    split.size += piece.length;
  }
  split.data = rpc::encode(data);
  const auto& largest = *std::ranges::max_element(pieces, {}, &InputPiece::length);
  if (!is_splittable(compression_of(largest.path))) split.unsplittable = largest.path;
  split.label = describe(pieces.front());
  if (pieces.size() > 1) split.label += " and " + format_count(std::ssize(pieces) - 1, "more file");
  return split;
}

}  // namespace heddle::mr

std::vector<heddle::InputPiece> heddle::pieces_of(const Split& split) {
  std::vector<InputPiece> pieces;
  for (auto& piece : rpc::decode<wire::FilePieces>(split.data).pieces) {
    pieces.push_back({std::move(piece.path), piece.offset, piece.length, piece.aligned});
  }
  return pieces;
}
