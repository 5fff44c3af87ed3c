/** What the ResourceManager stores of tokens and nodes. A later release must be able to read all of it. */
namespace cpp heddle.wire
namespace py heddle.wire.access_state

include "access.thrift"

struct StoredToken {
  1: access.TokenInfo info
  /** SHA-256 of the whole token. */
  2: binary hash
  /** The id of the token that a tenant made it with. */
  3: string parent
}

struct StoredNode {
  /** Part of its token, so that an earlier holder of the name is refused. */
  1: string enrolment
  2: string only_user
  /** The addresses at which it has been reached. */
  3: string proven
  4: bool removed
  /** The id of the token that it joined with. */
  5: string invitation
}
