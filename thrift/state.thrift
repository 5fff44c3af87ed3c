/** What the ResourceManager stores. A later release must be able to read all of it. */
namespace cpp heddle.wire
namespace py heddle.wire.state

include "client.thrift"

struct StoredApplication {
  1: client.Submission submission
  /** Its state is ACCEPTED until the outcome is decided, and then the outcome. */
  2: client.ApplicationInfo info
  /** Masters that failed through their own fault or their node's. */
  3: i32 failures
  4: bool kill_requested
  /** Where it has logs. */
  5: set<string> nodes
}
