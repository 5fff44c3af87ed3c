#include "mrruntime/job/commit.h"

#include "test/unit/support.h"

namespace heddle::mr {
namespace {

using Names = std::vector<std::string>;

struct Fixture {
  Fixture() {
    for (const auto* attempt : {"winner", "loser"}) make_directory(work.attempt_folder(attempt));
    for (const auto* file : {"winner/part-0", "winner/part-1", "loser/part-0"})
      write_file(work.path() + "/" + file, file);
  }

  void make_old_output() const {
    make_directory(output);
    write_file(output + "/old", "");
  }

  void move(const std::string& from, const std::string& to) const { std::filesystem::rename(from, to); }

  void check_published() const {
    work.remove();
    CHECK(list_directory(output) == Names{"_SUCCESS", "part-0", "part-1"});
    CHECK(read_file(output + "/part-0") == "winner/part-0");
    CHECK(list_directory(folder.path()) == Names{"out"});
  }

  test::TemporaryFolder folder;
  std::string output = folder / "out";
  WorkFolder work = WorkFolder::create(output, {1, 1});
  Names files = {"winner/part-0", "winner/part-1"};
};

TEST_CASE_METHOD(Fixture, "a successor finishes a commit from any step, and knows one that is complete") {
  const bool overwrite = GENERATE(false, true);
  const int steps_done = GENERATE(0, 1, 2, 3);
  if (overwrite) make_old_output();
  const auto gathered = work.path() + "/gathered";
  if (steps_done >= 1) move(work.path() + "/winner/part-0", gathered + "/part-0");
  if (steps_done >= 2) move(work.path() + "/winner/part-1", gathered + "/part-1");
  if (steps_done >= 3) write_file(gathered + "/_SUCCESS", "");
  if (steps_done >= 3 && overwrite) move(output, work.path() + "/replaced");
  CHECK_FALSE(work.was_published(files));
  work.publish(files, true, overwrite);
  CHECK(work.was_published(files));
  check_published();
  CHECK(work.was_published(files));
}

TEST_CASE_METHOD(Fixture, "an output that appeared meanwhile is neither replaced nor entered, even if empty") {
  make_directory(output);
  CHECK(test::error_of([&] { work.publish(files, true, false); }).code() == Code::already_exists);
  CHECK(list_directory(output).empty());
}

TEST_CASE_METHOD(Fixture, "a file that has gone fails the commit, and the old output stays") {
  make_old_output();
  remove_tree(work.path() + "/winner/part-1");
  CHECK(test::error_of([&] { work.publish(files, true, true); }).code() == Code::not_found);
  work.remove();
  CHECK(list_directory(output) == Names{"old"});
}

TEST_CASE_METHOD(Fixture, "giving up in the middle of an overwrite brings the old output back") {
  make_old_output();
  move(output, work.path() + "/replaced");
  work.remove();
  CHECK(list_directory(output) == Names{"old"});
}

}  // namespace
}  // namespace heddle::mr
