// Output formats. One of your own needs
//
//   void write(OutputFile&, const Key&, const Value&);
//
// and may have begin(OutputFile&), end(OutputFile&) and `ending`, which is added to each file's name.
// Each file gets its own copy of the format.
#pragma once

#include <array>
#include <charconv>
#include <string>

#include "encoding.h"
#include "task.h"

namespace heddle {

/// Overload this for a type of your own. Fields of a tuple are separated by tabs, and items of a vector by commas.
inline void write_text(OutputFile& file, std::string_view text) { file.write(text); }
inline void write_text(OutputFile& /*file*/, Nothing /*value*/) {}

template <class Number>
  requires std::is_arithmetic_v<Number>
void write_text(OutputFile& file, Number number) {
  if constexpr (std::is_same_v<Number, bool>) {
    file.write(number ? "true" : "false");
  } else if constexpr (std::is_same_v<Number, char>) {
    file.put(number);
  } else {
    std::array<char, 32> digits;
    file.write({digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr});
  }
}

template <class T>
void write_text(OutputFile& file, const Descending<T>& value) {
  write_text(file, value.value);
}

template <class T>
void write_text(OutputFile& file, const std::vector<T>& items) {
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0) file.put(',');
    write_text(file, static_cast<const T&>(items[i]));
  }
}

template <class Tuple>
  requires(std::tuple_size<Tuple>::value > 0)
void write_text(OutputFile& file, const Tuple& tuple) {
  std::apply(
      [&](const auto& first, const auto&... rest) {
        write_text(file, first);
        ((file.put('\t'), write_text(file, rest)), ...);
      },
      tuple);
}

/// Lines of key, separator and value. If either is Nothing, there is no separator.
struct Text {
  std::string separator = "\t";

  template <class Key, class Value>
  void write(OutputFile& file, const Key& key, const Value& value) const {
    write_text(file, key);
    if constexpr (!std::is_same_v<Key, Nothing> && !std::is_same_v<Value, Nothing>) {
      separator.size() == 1 ? file.put(separator[0]) : file.write(separator);
    }
    write_text(file, value);
    file.put('\n');
  }
};

/// Each key and then its value, with nothing between or after.
struct Concatenated {
  template <class Key, class Value>
  void write(OutputFile& file, const Key& key, const Value& value) const {
    write_text(file, key);
    write_text(file, value);
  }
};

namespace detail {

template <class Key, class Value>
class RecordWriter {
 public:
  virtual ~RecordWriter() = default;
  virtual void write(Argument<Key> key, Argument<Value> value) = 0;
  virtual void finish() = 0;
};

template <class Key, class Value, class Format>
class FileWriter final : public RecordWriter<Key, Value> {
 public:
  FileWriter(Task& task, const std::string& name, Format format)
      : format_(std::move(format)), file_(task.create_output(name, ending())) {
    if constexpr (requires { format_.begin(file_); }) format_.begin(file_);
  }

  void write(Argument<Key> key, Argument<Value> value) override { format_.write(file_, key, value); }

  void finish() override {
    if constexpr (requires { format_.end(file_); }) format_.end(file_);
  }

 private:
  std::string ending() const {
    if constexpr (requires { format_.ending; }) return std::string(format_.ending);
    return "";
  }

  Format format_;
  OutputFile& file_;
};

/// An OutputFile whose content goes to `pass_on`, a little at a time.
template <class PassOn>
class TextBuffer final : public OutputFile {
 public:
  explicit TextBuffer(PassOn pass_on) : pass_on_(std::move(pass_on)) {
    next_ = buffer_.data();
    end_ = next_ + buffer_.size();
  }

  void flush() override { pass_on_(std::string_view(buffer_.data(), std::exchange(next_, buffer_.data()))); }

 private:
  PassOn pass_on_;
  std::array<char, 256> buffer_;
};

template <class T>
std::string to_text(const T& value) {
  std::string text;
  if constexpr (requires(OutputFile& file) { write_text(file, value); }) {
    TextBuffer buffer([&](std::string_view more) { text += more; });
    write_text(buffer, value);
    buffer.flush();
  }
  return text;
}

template <class Key, class Value>
class Printer final : public RecordWriter<Key, Value> {
 public:
  explicit Printer(Task& task) : task_(task) {}

  void write(Argument<Key> key, Argument<Value> value) override {
    TextBuffer buffer([this](std::string_view text) { task_.print(text); });
    Text().write(buffer, key, value);
    buffer.flush();
  }
  void finish() override {}

 private:
  Task& task_;
};

}  // namespace detail
}  // namespace heddle
