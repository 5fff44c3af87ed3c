/** Containers' output. Users ask the ResourceManager, which asks the nodes with the same calls. */
namespace cpp heddle.wire
namespace py heddle.wire.logs

include "types.thrift"

enum LogStream {
  STDOUT = 0,
  STDERR = 1,
}

struct LogFile {
  1: string container_id
  2: string node
  3: LogStream stream
  4: i64 size
}

struct ListLogsRequest {
  1: string application_id
}

struct LogListing {
  /** Only streams that are not empty. */
  1: list<LogFile> files
  /** One line for each node whose logs could not be listed. */
  2: list<string> missing
}

struct ReadLogRequest {
  1: string container_id
  2: string node
  3: LogStream stream
  4: i64 offset
  /** How long to wait for bytes past `offset` while the container runs. */
  5: i32 wait_millis
}

/** The bytes are the reply's attachment. */
struct LogChunk {
  /** The container has ended, and nothing follows these bytes. */
  1: bool ended
}

service LogProtocol {
  /** Changes nothing. */
  LogListing list_logs(1: ListLogsRequest request) throws (1: types.Error error)

  /** A long poll. Changes nothing. */
  LogChunk read_log(1: ReadLogRequest request) throws (1: types.Error error)
}
