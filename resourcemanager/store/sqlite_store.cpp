#include <sqlite3.h>

#include "common/error.h"
#include "common/files.h"
#include "resourcemanager/store/store.h"

namespace heddle::rm {
namespace {

constexpr int format_version = 1;

class SqliteStore final : public Store {
 public:
  explicit SqliteStore(std::string path) : path_(std::move(path)) {
    File(path_, O_RDWR | O_CREAT, 0600).close();  // Submissions hold users' environments.
    sqlite3* opened = nullptr;
    const int status = sqlite3_open_v2(path_.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
    database_.reset(opened);
    check(status);
    if (const auto found = number("PRAGMA user_version"); found > format_version) {
      throw Error(Code::invalid,
                  "{} has format {}, and this Heddle reads up to {}. Run the newer release that wrote it.", path_,
                  found, format_version);
    }
    execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
  }

  Snapshot load() override {
    Snapshot snapshot;
    transaction([&] {
      execute(
          fmt::format("CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, value BLOB NOT NULL);"
                      "CREATE TABLE IF NOT EXISTS owner AS SELECT 0 AS epoch;"
                      "UPDATE owner SET epoch = epoch + 1; PRAGMA user_version = {}",
                      format_version));
      snapshot.epoch = number("SELECT epoch FROM owner");
      for (const auto rows = prepare("SELECT key, value FROM records"); step(rows);) {
        snapshot.values.emplace(column(rows, 0), column(rows, 1));
      }
    });
    return snapshot;
  }

  void commit(const Batch& batch, std::int64_t epoch) override {
    transaction([&] {
      if (number("SELECT epoch FROM owner") != epoch) {
        throw Error(Code::stale, "another ResourceManager has taken over {}", path_);
      }
      const auto put = prepare("INSERT OR REPLACE INTO records VALUES (?, ?)");
      const auto erase = prepare("DELETE FROM records WHERE key = ?");
      for (const auto& [key, value] : batch) {
        const auto& statement = value ? put : erase;
        check(sqlite3_bind_text64(statement.get(), 1, key.data(), key.size(), SQLITE_STATIC, SQLITE_UTF8));
        if (value) check(sqlite3_bind_blob64(statement.get(), 2, value->data(), value->size(), SQLITE_STATIC));
        step(statement);
        check(sqlite3_reset(statement.get()));
      }
    });
  }

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  void check(int status) const {
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return;
    throw Error(Code::io, "cannot use the state in {}: {}", path_, sqlite3_errmsg(database_.get()));
  }

  void execute(const std::string& sql) { check(sqlite3_exec(database_.get(), sql.c_str(), nullptr, nullptr, nullptr)); }

  Statement prepare(const char* sql) {
    sqlite3_stmt* statement = nullptr;
    check(sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr));
    return {statement, sqlite3_finalize};
  }

  /// Returns whether there is a row.
  bool step(const Statement& statement) {
    const int status = sqlite3_step(statement.get());
    check(status);
    return status == SQLITE_ROW;
  }

  static std::string column(const Statement& row, int index) {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(row.get(), index));
    return {bytes, bytes + sqlite3_column_bytes(row.get(), index)};
  }

  std::int64_t number(const char* query) {
    const auto row = prepare(query);
    return step(row) ? sqlite3_column_int64(row.get(), 0) : 0;
  }

  template <class Body>
  void transaction(Body body) {
    execute("BEGIN IMMEDIATE");
    try {
      body();
      execute("COMMIT");
    } catch (const Error&) {
      sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
      throw;
    }
  }

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_{nullptr, sqlite3_close};
};

}  // namespace

std::unique_ptr<Store> open_sqlite_store(const std::string& path) { return std::make_unique<SqliteStore>(path); }

}  // namespace heddle::rm
