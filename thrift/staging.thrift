/** The files that applications ship. Users send them to the ResourceManager, and nodes read them there. */
namespace cpp heddle.wire
namespace py heddle.wire.staging

include "types.thrift"

struct OfferFilesRequest {
  1: string application_id
  /** A file with no hash yet is only weighed: the call fails if the sizes together are over the user's quota. */
  2: list<types.StagedFile> files
}

struct OfferFilesResponse {
  /** By hash, the files that still have to be sent, and the offset to begin at. */
  1: map<string, i64> wanted
}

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
  /** How many bytes at most. 0 means 4 MiB, which is the most. */
  4: i32 length
}

service StagingProtocol {
  /**
   * For users, who may skip it. Sets room aside for all the files, or fails with LIMIT. Those that this user has staged
   * before now count as staged for this application. A repeat sets nothing more aside.
   */
  OfferFilesResponse offer_files(1: OfferFilesRequest request) throws (1: types.Error error)

  /** For users. Pieces may follow one another without waiting. A piece that was already received is ignored. */
  StageFileResponse stage_file(1: StageFileRequest request) throws (1: types.Error error)

  /** For nodes. The bytes from `offset` on, as the reply's attachment. Changes nothing. */
  types.Empty read_staged(1: ReadStagedRequest request) throws (1: types.Error error)
}
