/** The files that applications ship. Users send them to the ResourceManager, and nodes read them there. */
namespace cpp heddle.wire
namespace py heddle.wire.staging

include "types.thrift"

/** The bytes are the call's attachment. A file is sent in order, in pieces of at most 4 MiB. */
struct StageFileRequest {
  1: string application_id
  2: string hash
  3: i64 size
  4: i64 offset
}

struct StageFileResponse {
  /** Where to go on from. Equal to `size` once the file is whole and checked, or if this user had staged it before. */
  1: i64 offset
}

struct ReadStagedRequest {
  1: string application_id
  2: string hash
  3: i64 offset
}

service StagingProtocol {
  /** For users. A piece that was already received is ignored. */
  StageFileResponse stage_file(1: StageFileRequest request) throws (1: types.Error error)

  /** For nodes. The next 4 MiB at most, as the reply's attachment. Changes nothing. */
  types.Empty read_staged(1: ReadStagedRequest request) throws (1: types.Error error)
}
