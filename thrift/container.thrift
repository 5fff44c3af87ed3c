/** What a NodeManager serves to masters and to containers. */
namespace cpp heddle.wire
namespace py heddle.wire.container

include "types.thrift"

struct StartContainerRequest {
  1: types.Grant grant
  2: types.LaunchSpec spec
}

struct WaitingCall {
  /** Rises with each call on this node. */
  1: i64 number
  2: string container_id
  3: types.MasterCall call
}

struct TakeCallsRequest {
  /** The highest `number` that the master has seen, or 0. */
  1: i64 after
  2: i32 wait_millis
}

struct WaitingCalls {
  1: list<WaitingCall> calls
}

service ContainerProtocol {
  /**
   * For masters. Returns once the grant is accepted; a failure to launch arrives as the container's exit.
   * A grant starts one process, however often it is shown.
   */
  types.Empty start_container(1: StartContainerRequest request) throws (1: types.Error error)

  /**
   * For containers, which thus reach their master with no port or certificate of its own. Waits for the answer.
   * A repeated call reaches the master again.
   */
  types.MasterAnswer call_master(1: types.MasterCall request) throws (1: types.Error error)

  /** For masters. A long poll for unanswered calls; a newer call ends the parked one. Changes nothing. */
  WaitingCalls take_calls(1: TakeCallsRequest request) throws (1: types.Error error)

  /** For masters. Only the first answer counts. */
  types.Empty answer_call(1: types.AnswerCallRequest request) throws (1: types.Error error)
}

struct ShuffleFile {
  /** A file in the HEDDLE_SHUFFLE_DIR of the caller's application on this node. */
  1: string name
}

struct ShuffleRange {
  1: string name
  2: i64 offset
  3: i64 length
}

struct ReadRangesRequest {
  /** At most 4 MiB in all. */
  1: list<ShuffleRange> ranges
}

struct RangeResults {
  /** One for each range: empty if its bytes are in the attachment, else why they are not. */
  1: list<string> errors
}

/** Lets an application's containers read the files that its other containers left on this node. */
service ShuffleProtocol {
  /** On the Unix socket only. The reply carries a read-only descriptor. Changes nothing. */
  types.Empty open_shuffle_file(1: ShuffleFile request) throws (1: types.Error error)

  /** The reply's attachment is the ranges, one after another. Changes nothing. */
  RangeResults read_shuffle_ranges(1: ReadRangesRequest request) throws (1: types.Error error)
}
