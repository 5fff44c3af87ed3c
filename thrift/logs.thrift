/**
 * Containers' output. Users ask the ResourceManager, which asks the nodes with the same calls.
 *
 * A simple client needs only list_logs and read_log. Offsets count all that a container wrote to a stream, so they
 * stay the same when part of it is cut.
 */
namespace cpp heddle.wire
namespace py heddle.wire.logs

include "types.thrift"

enum LogStream {
  STDOUT = 0,
  STDERR = 1,
}

/** How a log's task ended. Output outside any task has its container's state. */
enum LogState {
  /** Its node did not see it end. */
  UNKNOWN = 0,
  RUNNING = 1,
  SUCCEEDED = 2,
  FAILED = 3,
  /** Released, preempted or killed, through no fault of its own. */
  STOPPED = 4,
}

/** Bytes that were cut. */
struct LogGap {
  1: i64 offset
  2: i64 size
}

/** A container's stream, or the part of it from `offset` on. */
struct LogFile {
  1: string container_id
  2: string node
  3: LogStream stream
  /** Gaps included. */
  4: i64 size
  5: i64 offset
  /** May be empty. */
  6: string task
  7: LogState state
  8: list<LogGap> gaps
  /** This reaches the end of the task's output, and no more will come. */
  9: bool complete
}

struct LogFilter {
  /** Any of these, in the forms that docs/logs.md lists. At most 1,000. */
  1: list<string> tasks
  /** An id, or the last of its numbers. */
  2: string container
  3: optional LogStream stream
  4: bool failed
  /** Only masters, or none. */
  5: optional bool masters
  /** Only so many lines from the end of each. */
  6: optional i64 tail
}

struct LogPosition {
  1: string container_id
  2: LogStream stream
  3: i64 offset
  4: i64 index_offset
}

/** How far a reader has come on one node. Start with only the node, and pass back what you get. */
struct LogCursor {
  1: string node
  2: i64 catalog_offset
  3: list<LogPosition> positions
}

struct ListLogsRequest {
  1: string application_id
  2: LogFilter filter
  /** One entry for each task's part of a stream. Implied by a filter on tasks or on failure. */
  3: bool by_task
  /** The `more` of the page before. */
  4: list<LogCursor> cursors
  /** Entries in a page; at most, and by default, about 50,000. */
  5: i32 limit
}

struct LogListing {
  /** Only those that are not empty. */
  1: list<LogFile> files
  /** In words, each node that could not be asked, and logs that were removed or cannot be read. */
  2: list<string> missing
  /** Empty on the last page. */
  3: list<LogCursor> more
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
  /** So many bytes were cut between the offset and these. */
  2: i64 skipped
}

struct ReadLogRangesRequest {
  1: string application_id
  2: string node
  /** At most 10,000, which hold at most 4 MiB outside their gaps. */
  3: list<LogFile> ranges
}

/** The reply's attachment holds the bytes of each piece outside its gaps, in order. */
struct LogPieces {
  1: list<LogFile> pieces
  2: list<string> missing
  /** The rest is for follow_logs. */
  3: LogCursor cursor
  /** The next call will not have to wait. */
  4: bool more
  /** Everything has been read, and no container that the filter allows is running on this node. */
  5: bool idle
}

struct FollowLogsRequest {
  1: string application_id
  2: LogFilter filter
  3: LogCursor cursor
  4: i32 wait_millis
  /** Do not wait while `idle` holds. */
  5: bool until_idle
  /**
   * The caller is the reader that LaunchSpec.followed waits for, and has all that lies before the cursor. The node
   * waits for it until 10 s pass with no such call.
   */
  6: bool holding
  /** Read nothing: the caller is there, but has no room. */
  7: bool renew_only
}

struct FindLogNodesRequest {
  1: string application_id
  /** Wait for more nodes than this, or for the application's end. */
  2: i32 known
  3: i32 wait_millis
}

struct LogNodes {
  /** Those on which it has been granted a container. */
  1: list<string> nodes
  /** The application has ended, so its logs are complete. */
  2: bool ended
  /** The caller submitted it. */
  3: bool own
}

service LogProtocol {
  /** Changes nothing. */
  LogListing list_logs(1: ListLogsRequest request) throws (1: types.Error error)

  /** A long poll. Changes nothing. */
  LogChunk read_log(1: ReadLogRequest request) throws (1: types.Error error)

  /** One piece for each range. Changes nothing. */
  LogPieces read_log_ranges(1: ReadLogRangesRequest request) throws (1: types.Error error)

  /** A long poll for what an application has written on one node since the cursor. A repeat reads the same again. */
  LogPieces follow_logs(1: FollowLogsRequest request) throws (1: types.Error error)

  /** A long poll that only the ResourceManager serves. Changes nothing. */
  LogNodes find_log_nodes(1: FindLogNodesRequest request) throws (1: types.Error error)
}
