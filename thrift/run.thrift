/** What `heddle run` tells its master, and what that master and its containers say through call_master. */
namespace cpp heddle.wire
namespace py heddle.wire.run

include "types.thrift"

/** A file with one task on each line. */
struct LineSource {
  /** Empty if it cannot be read again, as a pipe cannot. */
  1: string path
  /** SHA-256 of its cleaned lines. */
  2: string hash
}

/** An array's tasks are numbered by position: from 0, in the order of their indexes. */
struct ArrayPlan {
  /** As typed: "1-100:2,200". For lines, their numbers. */
  1: string indexes
  2: optional LineSource lines
  /** The most that run at once, or 0. */
  3: i32 parallel
  /** The positions to run, as a bitmap in a zstd frame. */
  4: binary selection
}

struct RunPlan {
  /** Empty if each line is a command. */
  1: list<string> command
  2: types.Resources size
  3: string label
  /** Where to start, on a node that has it. */
  4: string directory
  5: map<string, string> variables
  6: i64 timeout_millis
  7: i32 retries
  /** 0 for a lone command. */
  8: i32 gang_size
  9: optional ArrayPlan array
  10: bool followed
  /** What `heddle app retry` ships again: absolute paths, by their shipped names. */
  11: map<string, string> files
  12: map<string, string> archives
  /** The ids that `--after` gave. */
  13: list<string> after
}

struct ArrayTask {
  1: i64 index
  2: binary line
  /** How often it has failed before. */
  3: i32 failures
}

struct TaskBatch {
  /** From 1, for each container. */
  1: i64 number
  /** To run in order. With none, the container exits. */
  2: list<ArrayTask> tasks
}

struct FailureDetail {
  /** Only where the outcome does not say it all. */
  1: string message
  2: binary stderr_tail
}

struct BatchReport {
  /** 0 before the first. */
  1: i64 batch
  /** Of the batch's first tasks, as appmaster/shell/outcome.h numbers them. */
  2: list<i32> outcomes
  /** By place in `outcomes`, for one failure of each kind. */
  3: map<i32, FailureDetail> details
  /** The next task is running. Those after it are given back, and no batch is wanted yet. */
  4: bool running
  5: i64 micros
  /** The command cannot run on this node, so no task can. */
  6: string not_runnable
}

/** The task that stands for all those with one outcome. */
struct FailureExample {
  1: i32 position
  2: string node
  3: FailureDetail detail
}

/** An entry of an array's journal: tasks that will not run again. */
struct SettledTasks {
  /** In threes: the gap since the end of the last run of positions, this run's length, and its outcome. */
  1: list<i32> runs
  2: map<i32, FailureExample> examples
}

struct MemberReady {
  1: i32 port
  /** Why the command cannot run on this node, and a shell's exit code for that. */
  2: string not_runnable
  3: i32 exit_code
}

struct MemberStart {
  1: map<string, string> variables
}

enum WarningKind {
  NO_FOLDER = 0,
  LOST_FILES = 1,
}

struct RunWarning {
  1: WarningKind kind
  2: string message
}

service RunProtocol {
  /** A repeated call counts no outcome twice, and gets the same batch. */
  TaskBatch next_batch(1: BatchReport request) throws (1: types.Error error)

  /** For a lone command or a gang's member. Waits until all are ready. A repeated call gets the same answer. */
  MemberStart await_start(1: MemberReady request) throws (1: types.Error error)

  /** The report keeps the first of each kind, so a repeated call changes nothing. */
  types.Empty add_warning(1: RunWarning request) throws (1: types.Error error)
}
