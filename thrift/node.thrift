/** What a NodeManager asks of the ResourceManager. Its token names the node. */
namespace cpp heddle.wire
namespace py heddle.wire.node

include "types.thrift"

/** A node registers with no containers and no applications' files: it ends and removes any first. */
struct NodeRegistrationRequest {
  1: types.NodeAddress node
  2: types.Resources capacity
  /** Chosen anew for each registration. */
  3: i64 nonce
  4: list<string> labels
  /** For each named resource that is a set of devices, one id for each unit of its capacity. */
  5: map<string, list<string>> devices
  /** The one user whose containers it can run, or empty if it runs as root. */
  6: string only_user
  7: string isolation
  /** As in SyncRequest. */
  8: string problem
}

struct CertifyRequest {
  /** In PEM. */
  1: string public_key
}

struct Certification {
  /** In PEM, for the node's name. */
  1: string certificate
  /** The cluster's configuration, so that it is written once. */
  2: string config
  3: i64 lifetime_millis
}

struct NodeRegistration {
  /** Never repeats in a cluster's life, and only rises. */
  1: i64 registration
  /** This registration's alone. It signs the node's grants, and the ResourceManager's token. */
  2: binary key
}

struct ContainerStart {
  1: string container_id
  2: i32 pid
}

struct SyncRequest {
  1: i64 registration
  /** The `number` of the last response that the node has applied, or 0. */
  2: i64 acknowledged
  /** News may be repeated, and is taken once a response to a call that carried it arrives. */
  3: list<ContainerStart> started
  /** An exit is sent once the container's whole process tree is gone. A call with 1,000 returns at once. */
  4: list<types.ContainerExit> exits
  /** Finished applications whose files are gone. */
  5: list<string> cleaned
  /** The node is shutting down, and has ended its containers. The call returns at once. */
  6: bool leaving
  /** Why it should be given no new containers, or empty. */
  7: string problem
}

struct MasterLaunch {
  1: types.Grant grant
  2: types.LaunchSpec spec
}

struct SyncResponse {
  /** Counts the commands so far. */
  1: i64 number
  /**
   * Every command after the acknowledged one, to apply in the order of these fields. Each is safe to repeat.
   * By application, the key that signs its containers' tokens. A node gets it with its first grant.
   */
  6: map<string, binary> application_keys
  2: list<MasterLaunch> launch
  /** The node answers each with an exit, even if it never started, and will not start it afterwards. */
  3: list<string> stop
  /** Applications to clean up after, once their containers have ended. The node answers each in `cleaned`. */
  4: list<string> finished
  /** Applications that have left the history, whose logs are to be removed. */
  5: list<string> forgotten
}

service NodeProtocol {
  /** A repeated call gives another certificate. */
  Certification certify_node(1: CertifyRequest request) throws (1: types.Error error)

  /**
   * A node that joined must first prove that it can be reached at its addresses, if they are new.
   * A repeated nonce returns the same. A new one loses whatever the node held before.
   */
  NodeRegistration register_node(1: NodeRegistrationRequest request) throws (1: types.Error error)

  /**
   * A long poll that returns when there are commands, and soon enough to serve as the heartbeat; a newer call ends
   * the parked one. Fails with RESYNC if the registration is not the current one.
   */
  SyncResponse sync_node(1: SyncRequest request) throws (1: types.Error error)
}
