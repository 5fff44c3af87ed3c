#include "mrruntime/examples/examples.h"

/// word <TAB> count
void heddle::examples::wordcount(Job& job) {
  job.read(TextBlocks{job.inputs()})
      .map<std::string_view, std::int64_t>([](std::string_view text, auto& out) {
        for_each_word(text, [&](std::string_view word) { out.emit(word, 1); });
      })
      .fold(std::plus())
      .write(Text());
}
